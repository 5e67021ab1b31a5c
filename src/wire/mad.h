/* Management datagrams: the header that every class shares (IBTA volume 1, 13.4.2). */
#pragma once

#include "wire/cursor.h"

enum {
	MAD_SIZE = 256,
	MAD_HEADER_SIZE = 24,
	MAD_BODY_SIZE = MAD_SIZE - MAD_HEADER_SIZE,
	MAD_BASE_VERSION = 1,
	/* A MAD travels as a UD send from this QP to this QP, with MAD_QKEY. */
	MAD_QPN = 1,
	/* Subnet management has a QP of its own. */
	SMP_QPN = 0,
};

enum mad_class {
	MAD_CLASS_SMP = 0x01,
	MAD_CLASS_SA = 0x03,
	MAD_CLASS_PERFORMANCE = 0x04,
	MAD_CLASS_CM = 0x07,
	/* These vendor classes have an OUI, and may use RMPP. */
	MAD_CLASS_FIRST_OUI = 0x30,
	MAD_CLASS_LAST_OUI = 0x4f,
	MAD_CLASS_SMP_DIRECTED = 0x81,
};

enum mad_method {
	MAD_METHOD_GET = 0x01,
	MAD_METHOD_SET = 0x02,
	MAD_METHOD_SEND = 0x03,
	MAD_METHOD_TRAP = 0x05,
	MAD_METHOD_REPORT = 0x06,
	MAD_METHOD_TRAP_REPRESS = 0x07,
	MAD_METHOD_GET_TABLE = 0x12,
	MAD_METHOD_DELETE = 0x15,
	MAD_METHOD_RESPONSE = 0x80, /* a bit */
	MAD_METHOD_GET_RESPONSE = MAD_METHOD_GET | MAD_METHOD_RESPONSE,
};

enum mad_status {
	MAD_STATUS_BUSY = 0x01,
	MAD_STATUS_BAD_VERSION = 0x04,
	MAD_STATUS_BAD_METHOD = 0x08,
	MAD_STATUS_BAD_ATTRIBUTE = 0x0c, /* with this method */
	MAD_STATUS_BAD_VALUE = 0x1c,	 /* in the attribute or its modifier */
};

#define MAD_QKEY UINT32_C(0x80010000)

struct mad_header {
	uint8_t base_version, mgmt_class, class_version, method;
	uint16_t status, class_specific;
	uint64_t tid;
	uint16_t attribute;
	uint32_t modifier;
};

void mad_header_read(struct reader *reader, struct mad_header *header);
void mad_header_write(struct writer *writer, const struct mad_header *header);

/* The same at the start of a MAD. */
struct mad_header mad_header_decode(const uint8_t mad[MAD_HEADER_SIZE]);
void mad_header_encode(const struct mad_header *header, uint8_t mad[MAD_HEADER_SIZE]);

static inline bool mad_is_response(const struct mad_header *header)
{
	return header->method & MAD_METHOD_RESPONSE || header->method == MAD_METHOD_TRAP_REPRESS;
}

static inline uint8_t mad_response_method(uint8_t method)
{
	return method == MAD_METHOD_SET ? MAD_METHOD_GET_RESPONSE : method | MAD_METHOD_RESPONSE;
}

static inline bool mad_class_is_smp(uint8_t mgmt_class)
{
	return mgmt_class == MAD_CLASS_SMP || mgmt_class == MAD_CLASS_SMP_DIRECTED;
}

static inline bool mad_class_has_oui(uint8_t mgmt_class)
{
	return mgmt_class >= MAD_CLASS_FIRST_OUI && mgmt_class <= MAD_CLASS_LAST_OUI;
}
