#include "wire/mad.h"

enum { RESERVED_SIZE = 2 };

void mad_header_read(struct reader *reader, struct mad_header *header)
{
	header->base_version = read_u8(reader);
	header->mgmt_class = read_u8(reader);
	header->class_version = read_u8(reader);
	header->method = read_u8(reader);
	header->status = read_be16(reader);
	header->class_specific = read_be16(reader);
	header->tid = read_be64(reader);
	header->attribute = read_be16(reader);
	read_span(reader, RESERVED_SIZE);
	header->modifier = read_be32(reader);
}

void mad_header_write(struct writer *writer, const struct mad_header *header)
{
	write_u8(writer, header->base_version);
	write_u8(writer, header->mgmt_class);
	write_u8(writer, header->class_version);
	write_u8(writer, header->method);
	write_be16(writer, header->status);
	write_be16(writer, header->class_specific);
	write_be64(writer, header->tid);
	write_be16(writer, header->attribute);
	write_zeroes(writer, RESERVED_SIZE);
	write_be32(writer, header->modifier);
}

struct mad_header mad_header_decode(const uint8_t mad[MAD_HEADER_SIZE])
{
	struct reader reader = reader_over(mad, MAD_HEADER_SIZE);
	struct mad_header header;

	mad_header_read(&reader, &header);
	return header;
}

void mad_header_encode(const struct mad_header *header, uint8_t mad[MAD_HEADER_SIZE])
{
	struct writer writer = writer_over(mad, MAD_HEADER_SIZE);

	mad_header_write(&writer, header);
}
