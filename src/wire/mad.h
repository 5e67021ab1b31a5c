/* Management datagrams: the header that every class shares (IBTA volume 1, 13.4.2). */
#pragma once

#include "wire/cursor.h"

enum {
	MAD_SIZE = 256,
	MAD_HEADER_SIZE = 24,
	MAD_BODY_SIZE = MAD_SIZE - MAD_HEADER_SIZE,
	MAD_BASE_VERSION = 1,
	MAD_CLASS_CM = 0x07,
	MAD_METHOD_SEND = 0x03,
	/* A MAD travels as a UD send from this QP to this QP, with MAD_QKEY. */
	MAD_QPN = 1,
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
