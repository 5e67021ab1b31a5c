/* The header by which a message of several MADs travels (IBTA volume 1, 13.6.2). */
#pragma once

#include "wire/layout.h"
#include "wire/mad.h"

enum {
	RMPP_VERSION = 1,
	RMPP_HEADER_END = MAD_HEADER_SIZE + 12,
	/* What lengths count of each segment: the class's own header, and the data. */
	RMPP_PAYLOAD_SIZE = MAD_SIZE - RMPP_HEADER_END,
	RMPP_NO_RESPONSE_TIME = 0x1f,
	MAD_OUI_OFFSET = RMPP_HEADER_END + 1,
};

enum rmpp_type { RMPP_DATA = 1, RMPP_ACK, RMPP_STOP, RMPP_ABORT };

enum rmpp_status {
	RMPP_NO_RESOURCES = 1,
	RMPP_TOO_SLOW = 118,
	RMPP_BAD_LENGTH,
	RMPP_BAD_SEGMENT,
	RMPP_BAD_TYPE,
	RMPP_WINDOW_TOO_SMALL,
	RMPP_SEGMENT_TOO_BIG,
	RMPP_BAD_STATUS,
	RMPP_BAD_VERSION,
	RMPP_TOO_MANY_RETRIES,
};

/* At MAD_HEADER_SIZE. */
struct rmpp_header {
	uint8_t version, type, response_time;
	bool last, first, active;
	uint8_t status;
	uint32_t segment; /* from 1 */
	uint32_t length;  /* in an ACK, the last segment that may be sent */
};
DECLARE_LAYOUT(rmpp_header);

/* Where the data starts in each segment of a class, or 0 if the class does not use RMPP. */
size_t rmpp_data_offset(uint8_t mgmt_class);

/* Whether a MAD, of which RMPP_HEADER_END bytes are there, is part of a transfer. */
bool rmpp_is_active(const uint8_t *mad);
