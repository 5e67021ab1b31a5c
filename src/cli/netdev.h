/* --netdev: the sockets that the daemon cannot open in our namespace, and who else has the port. */
#pragma once

#include "cli/session.h"

/* Appends new sockets to a CORE_START_RUN request, or dies. */
void netdev_add_sockets(const struct options *options, struct control_message *request);

/* Has the user's other fabrics give up port 4791 if they only linger. Dies if one is using it. */
void netdev_reclaim_port(const struct session *session, const struct options *options);

_Noreturn void netdev_die_of_taken_port(const struct options *options);
