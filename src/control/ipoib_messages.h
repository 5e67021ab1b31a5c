/* The IPoIB service: each `nohca ipoib` publishes its state, and `nohca status` shows it. */
#pragma once

#include <net/if.h>
#include <stdatomic.h>

#include "control/message.h"
#include "ipoib/report.h"

enum ipoib_message_type {
	/* A descriptor of an ipoib_board -> nothing. It is shown until the client goes. */
	IPOIB_PUBLISH = CONTROL_FIRST_TYPE(SERVICE_IPOIB),
};

struct ipoib_board {
	_Atomic uint32_t version; /* odd while the rest is being written */
	char interface[IF_NAMESIZE];
	struct ipoib_report report;
};
