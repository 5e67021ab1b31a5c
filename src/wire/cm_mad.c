/* Each message's layout is one table of fields, which both the encoder and the decoder walk. */
#include "wire/cm_mad.h"

#include <errno.h>

enum { CLASS_VERSION = 2, FIRST_ATTRIBUTE = 0x10 };

struct field {
	uint16_t member;     /* its offset in struct cm_mad */
	uint8_t member_size; /* a member of more than eight bytes is copied as it is */
	uint8_t shift;	     /* for a value that is spread over several fields */
	uint8_t byte, bit;   /* from the end of the MAD header; bit 0 is the highest */
	uint8_t width;	     /* in bits */
};

struct layout {
	const char *name;
	const struct field *fields;
	uint8_t field_count;
	uint8_t private_offset; /* the private data runs from here to the end */
};

/* clang-format off */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of members
#define PART(name, shift, byte, bit, width) \
	{ offsetof(struct cm_mad, name), sizeof ((struct cm_mad *)0)->name, shift, byte, bit, width }
#define BITS(name, byte, bit, width) PART(name, 0, byte, bit, width)
#define BYTES(name, byte) PART(name, 0, byte, 0, 0)

#define BOTH_IDS BITS(local_id, 0, 0, 32), BITS(remote_id, 4, 0, 32)

#define PATH_ENDS(path, at) \
	BITS(path.local_lid,  (at),      0, 16), \
	BITS(path.remote_lid, (at) + 2,  0, 16), \
	BYTES(path.local_gid,  (at) + 4), \
	BYTES(path.remote_gid, (at) + 20), \
	BITS(path.flow_label, (at) + 36, 0, 20), \
	BITS(path.sl,           (at) + 42, 0, 4), \
	BITS(path.subnet_local, (at) + 42, 4, 1), \
	BITS(path.ack_timeout,  (at) + 43, 0, 5)

#define REQ_PATH(path, at) \
	PATH_ENDS(path, at), \
	BITS(path.rate,          (at) + 39, 2, 6), \
	BITS(path.traffic_class, (at) + 40, 0, 8), \
	BITS(path.hop_limit,     (at) + 41, 0, 8)
// NOLINTEND(bugprone-macro-parentheses)

static const struct field req_fields[] = {
	BITS(local_id,                    0, 0, 32),
	BITS(ece_vendor_id,               5, 0, 24),
	BITS(req.service_id,              8, 0, 64),
	BITS(req.qp.ca_guid,             16, 0, 64),
	BITS(req.qp.qkey,                28, 0, 32),
	BITS(req.qp.qpn,                 32, 0, 24),
	BITS(req.qp.responder_resources, 35, 0, 8),
	BITS(req.qp.eecn,                36, 0, 24),
	BITS(req.qp.initiator_depth,     39, 0, 8),
	BITS(req.remote_eecn,            40, 0, 24),
	BITS(req.remote_cm_timeout,      43, 0, 5),
	BITS(req.transport,              43, 5, 2),
	BITS(req.qp.flow_control,        43, 7, 1),
	BITS(req.qp.starting_psn,        44, 0, 24),
	BITS(req.local_cm_timeout,       47, 0, 5),
	BITS(req.retry_count,            47, 5, 3),
	BITS(req.pkey,                   48, 0, 16),
	BITS(req.mtu_code,               50, 0, 4),
	BITS(req.rdc_exists,             50, 4, 1),
	BITS(req.qp.rnr_retry_count,     50, 5, 3),
	BITS(req.max_cm_retries,         51, 0, 4),
	BITS(req.qp.srq,                 51, 4, 1),
	BITS(req.extended_transport,     51, 5, 3),
	REQ_PATH(req.primary,            52),
	REQ_PATH(req.alternate,          96),
};

static const struct field mra_fields[] = {
	BOTH_IDS,
	BITS(mra.subject,         8, 0, 2),
	BITS(mra.service_timeout, 9, 0, 5),
};

static const struct field rej_fields[] = {
	BOTH_IDS,
	BITS(rej.subject,      8, 0, 2),
	BITS(rej.info.size,    9, 0, 7),
	BITS(rej.reason,      10, 0, 16),
	BYTES(rej.info.bytes, 12),
};

static const struct field rep_fields[] = {
	BOTH_IDS,
	BITS(rep.qp.qkey,                 8, 0, 32),
	BITS(rep.qp.qpn,                 12, 0, 24),
	PART(ece_vendor_id, 16,          15, 0, 8),
	BITS(rep.qp.eecn,                16, 0, 24),
	PART(ece_vendor_id, 8,           19, 0, 8),
	BITS(rep.qp.starting_psn,        20, 0, 24),
	PART(ece_vendor_id, 0,           23, 0, 8),
	BITS(rep.qp.responder_resources, 24, 0, 8),
	BITS(rep.qp.initiator_depth,     25, 0, 8),
	BITS(rep.target_ack_delay,       26, 0, 5),
	BITS(rep.failover,               26, 5, 2),
	BITS(rep.qp.flow_control,        26, 7, 1),
	BITS(rep.qp.rnr_retry_count,     27, 0, 3),
	BITS(rep.qp.srq,                 27, 3, 1),
	BITS(rep.qp.ca_guid,             28, 0, 64),
};

static const struct field id_fields[] = { BOTH_IDS };

static const struct field dreq_fields[] = { BOTH_IDS, BITS(dreq.remote_qpn, 8, 0, 24) };

static const struct field sidr_req_fields[] = {
	BITS(local_id,            0, 0, 32),
	BITS(sidr_req.pkey,       4, 0, 16),
	BITS(sidr_req.service_id, 8, 0, 64),
};

static const struct field sidr_rep_fields[] = {
	BITS(remote_id,             0, 0, 32),
	BITS(sidr_rep.status,       4, 0, 8),
	BITS(sidr_rep.info.size,    5, 0, 8),
	PART(ece_vendor_id, 0,      6, 0, 16),
	BITS(sidr_rep.qpn,          8, 0, 24),
	PART(ece_vendor_id, 16,    11, 0, 8),
	BITS(sidr_rep.service_id,  12, 0, 64),
	BITS(sidr_rep.qkey,        20, 0, 32),
	BYTES(sidr_rep.info.bytes, 24),
};

static const struct field lap_fields[] = {
	BOTH_IDS,
	BITS(lap.remote_qpn,         12, 0, 24),
	BITS(lap.remote_cm_timeout,  15, 0, 5),
	PATH_ENDS(lap.path,          20),
	BITS(lap.path.traffic_class, 59, 0, 8),
	BITS(lap.path.hop_limit,     60, 0, 8),
	BITS(lap.path.rate,          61, 2, 6),
};

static const struct field apr_fields[] = {
	BOTH_IDS,
	BITS(apr.info.size,    8, 0, 8),
	BITS(apr.status,       9, 0, 8),
	BYTES(apr.info.bytes, 12),
};

#define LAYOUT(name, fields, private_offset) \
	[CM_MAD_##name] = { #name, fields, ARRAY_SIZE(fields), private_offset }

static const struct layout layouts[CM_MAD_KINDS] = {
	LAYOUT(REQ,      req_fields,      140),
	LAYOUT(MRA,      mra_fields,      10),
	LAYOUT(REJ,      rej_fields,      84),
	LAYOUT(REP,      rep_fields,      36),
	LAYOUT(RTU,      id_fields,       8),
	LAYOUT(DREQ,     dreq_fields,     12),
	LAYOUT(DREP,     id_fields,       8),
	LAYOUT(SIDR_REQ, sidr_req_fields, 16),
	LAYOUT(SIDR_REP, sidr_rep_fields, 96),
	LAYOUT(LAP,      lap_fields,      64),
	LAYOUT(APR,      apr_fields,      84),
};
/* clang-format on */

const char *cm_mad_name(enum cm_mad_kind kind)
{
	return layouts[kind].name;
}

size_t cm_mad_private_size(enum cm_mad_kind kind)
{
	return MAD_BODY_SIZE - layouts[kind].private_offset;
}

static uint64_t load_member(const void *member, size_t size)
{
	switch (size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)member;
	case sizeof(uint16_t):
		return *(const uint16_t *)member;
	case sizeof(uint32_t):
		return *(const uint32_t *)member;
	default:
		return *(const uint64_t *)member;
	}
}

static void merge_into_member(void *member, size_t size, uint64_t bits)
{
	switch (size) {
	case sizeof(uint8_t):
		*(uint8_t *)member |= (uint8_t)bits;
		break;
	case sizeof(uint16_t):
		*(uint16_t *)member |= (uint16_t)bits;
		break;
	case sizeof(uint32_t):
		*(uint32_t *)member |= (uint32_t)bits;
		break;
	default:
		*(uint64_t *)member |= bits;
	}
}

/* A number is reached through the eight bytes that start with it; private data always follows. */
static uint64_t read_window(const uint8_t *body, const struct field *field)
{
	struct reader reader = reader_over(body + field->byte, MAD_BODY_SIZE - field->byte);

	return read_be64(&reader);
}

static void decode_field(struct cm_mad *mad, const uint8_t *body, const struct field *field)
{
	void *member = (char *)mad + field->member;

	if (field->member_size > sizeof(uint64_t)) {
		memcpy(member, body + field->byte, field->member_size);
		return;
	}
	uint64_t value = read_window(body, field) << field->bit >> (64 - field->width);

	merge_into_member(member, field->member_size, value << field->shift);
}

static void encode_field(const struct cm_mad *mad, uint8_t *body, const struct field *field)
{
	struct writer writer = writer_over(body + field->byte, MAD_BODY_SIZE - field->byte);
	const void *member = (const char *)mad + field->member;

	if (field->member_size > sizeof(uint64_t)) {
		write_bytes(&writer, member, field->member_size);
		return;
	}
	uint64_t value = load_member(member, field->member_size) >> field->shift;

	write_be64(&writer, read_window(body, field) | value << (64 - field->width) >> field->bit);
}

static bool is_cm_header(const struct mad_header *header)
{
	return header->base_version == MAD_BASE_VERSION && header->mgmt_class == MAD_CLASS_CM &&
	       header->class_version == CLASS_VERSION && header->method == MAD_METHOD_SEND &&
	       header->attribute >= FIRST_ATTRIBUTE &&
	       header->attribute < FIRST_ATTRIBUTE + CM_MAD_KINDS;
}

static size_t info_size(const struct cm_mad *mad)
{
	switch (mad->kind) {
	case CM_MAD_REJ:
		return mad->rej.info.size;
	case CM_MAD_SIDR_REP:
		return mad->sidr_rep.info.size;
	case CM_MAD_APR:
		return mad->apr.info.size;
	default:
		return 0;
	}
}

int cm_mad_decode(struct cm_mad *mad, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_over(bytes, size);
	struct mad_header header;

	mad_header_read(&reader, &header);
	const uint8_t *body = read_span(&reader, MAD_BODY_SIZE);

	if (!body)
		return -EMSGSIZE;
	if (!is_cm_header(&header))
		return -EPROTONOSUPPORT;

	memset(mad, 0, sizeof *mad);
	mad->kind = (enum cm_mad_kind)(header.attribute - FIRST_ATTRIBUTE);
	mad->tid = header.tid;
	mad->ece_options = header.modifier;

	const struct layout *layout = &layouts[mad->kind];

	for (size_t i = 0; i < layout->field_count; i++)
		decode_field(mad, body, &layout->fields[i]);
	memcpy(mad->private_data, body + layout->private_offset, cm_mad_private_size(mad->kind));
	return info_size(mad) > CM_MAD_INFO_SIZE ? -EBADMSG : 0;
}

void cm_mad_encode(const struct cm_mad *mad, uint8_t bytes[MAD_SIZE])
{
	const struct layout *layout = &layouts[mad->kind];
	struct writer writer = writer_over(bytes, MAD_SIZE);
	const struct mad_header header = {
		.base_version = MAD_BASE_VERSION,
		.mgmt_class = MAD_CLASS_CM,
		.class_version = CLASS_VERSION,
		.method = MAD_METHOD_SEND,
		.tid = mad->tid,
		.attribute = (uint16_t)(FIRST_ATTRIBUTE + mad->kind),
		.modifier = mad->ece_options,
	};

	mad_header_write(&writer, &header);
	write_zeroes(&writer, layout->private_offset);
	write_bytes(&writer, mad->private_data, cm_mad_private_size(mad->kind));
	for (size_t i = 0; i < layout->field_count; i++)
		encode_field(mad, bytes + MAD_HEADER_SIZE, &layout->fields[i]);
}
