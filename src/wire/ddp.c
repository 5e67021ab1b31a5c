#include "wire/ddp.h"

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	RDMAP_VERSION_SHIFT = 6,
	RDMAP_OPCODE_MASK = 0x0f,
};

void ddp_header_encode(struct writer *writer, const struct ddp_header *header)
{
	write_u8(writer, (uint8_t)((header->tagged ? DDP_TAGGED : 0) |
				   (header->last ? DDP_LAST : 0) | header->ddp_version));
	write_u8(writer, (uint8_t)(header->rdmap_version << RDMAP_VERSION_SHIFT | header->opcode));
	write_be32(writer, header->stag);
	if (header->tagged) {
		write_be64(writer, header->offset);
		return;
	}
	write_be32(writer, header->queue);
	write_be32(writer, header->msn);
	write_be32(writer, (uint32_t)header->offset);
}

void ddp_header_decode(struct reader *reader, struct ddp_header *header)
{
	uint8_t ddp = read_u8(reader), rdmap = read_u8(reader);

	*header = (struct ddp_header){ .tagged = ddp & DDP_TAGGED,
				       .last = ddp & DDP_LAST,
				       .ddp_version = ddp & DDP_VERSION_MASK,
				       .rdmap_version = rdmap >> RDMAP_VERSION_SHIFT,
				       .opcode = rdmap & RDMAP_OPCODE_MASK,
				       .stag = read_be32(reader) };
	if (header->tagged) {
		header->offset = read_be64(reader);
		return;
	}
	header->queue = read_be32(reader);
	header->msn = read_be32(reader);
	header->offset = read_be32(reader);
}

void rdmap_read_request_encode(struct writer *writer, const struct rdmap_read_request *request)
{
	write_be32(writer, request->sink_stag);
	write_be64(writer, request->sink_offset);
	write_be32(writer, request->size);
	write_be32(writer, request->source_stag);
	write_be64(writer, request->source_offset);
}

void rdmap_read_request_decode(struct reader *reader, struct rdmap_read_request *request)
{
	request->sink_stag = read_be32(reader);
	request->sink_offset = read_be64(reader);
	request->size = read_be32(reader);
	request->source_stag = read_be32(reader);
	request->source_offset = read_be64(reader);
}
