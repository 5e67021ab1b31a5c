#include "wire/terminate.h"

enum { HAS_LENGTH = 0x8000, HAS_SEGMENT = 0x4000, HAS_REQUEST = 0x2000 };

void terminate_encode(struct writer *writer, const struct terminate *terminate)
{
	write_be16(writer, (uint16_t)terminate->cause);
	write_be16(writer, (terminate->has_segment ? HAS_LENGTH | HAS_SEGMENT : 0) |
				   (terminate->has_request ? HAS_REQUEST : 0));
	if (terminate->has_segment) {
		write_be16(writer, terminate->segment_length);
		ddp_header_encode(writer, &terminate->segment);
	}
	if (terminate->has_request)
		rdmap_read_request_encode(writer, &terminate->request);
}

void terminate_decode(struct reader *reader, struct terminate *terminate)
{
	*terminate = (struct terminate){ .cause = read_be16(reader) };

	uint16_t contents = read_be16(reader);

	terminate->has_segment = contents & HAS_SEGMENT;
	terminate->has_request = contents & HAS_REQUEST;
	if (terminate->has_segment) {
		terminate->segment_length = read_be16(reader);
		ddp_header_decode(reader, &terminate->segment);
	}
	if (terminate->has_request)
		rdmap_read_request_decode(reader, &terminate->request);
}
