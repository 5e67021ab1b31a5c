/* The statuses of completions, by the names that verbs.h gives them. */
#pragma once

/* "RETRY_EXC_ERR", or NULL past IBV_WC_GENERAL_ERR. */
const char *completion_status_name(unsigned status);
