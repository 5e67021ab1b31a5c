#include "wire/mpa_frame.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "wire/cursor.h"

enum {
	KEY_SIZE = 16,
	FLAG_MARKERS = 0x80,
	FLAG_CRC = 0x40,
	FLAG_REJECT = 0x20,
	FLAG_ENHANCED = 0x10,
	/* Above the IRD. */
	PEER_TO_PEER = 0x8000,
	RTR_BY_SEND = 0x4000,
	/* Above the ORD. */
	RTR_BY_WRITE = 0x8000,
	RTR_BY_READ = 0x4000,
	DEPTH_MASK = 0x3fff,
};

static const char *const keys[MPA_KINDS] = { "MPA ID Req Frame", "MPA ID Rep Frame" };

static unsigned bit_if(bool condition, unsigned bit)
{
	return condition ? bit : 0;
}

size_t mpa_frame_encode(const struct mpa_frame *frame, uint8_t bytes[MPA_FRAME_MAX])
{
	struct writer writer = writer_over(bytes, MPA_FRAME_MAX);

	write_bytes(&writer, keys[frame->kind], KEY_SIZE);
	write_u8(&writer, bit_if(frame->markers, FLAG_MARKERS) | bit_if(frame->crc, FLAG_CRC) |
				  bit_if(frame->reject, FLAG_REJECT) |
				  bit_if(frame->enhanced, FLAG_ENHANCED));
	write_u8(&writer, frame->revision);
	write_be16(&writer, frame->private_size + (frame->enhanced ? MPA_ENHANCED_SIZE : 0));
	if (frame->enhanced) {
		write_be16(&writer, (frame->ird & DEPTH_MASK) |
					    bit_if(frame->peer_to_peer, PEER_TO_PEER) |
					    bit_if(frame->rtrs & MPA_RTR_SEND, RTR_BY_SEND));
		write_be16(&writer, (frame->ord & DEPTH_MASK) |
					    bit_if(frame->rtrs & MPA_RTR_WRITE, RTR_BY_WRITE) |
					    bit_if(frame->rtrs & MPA_RTR_READ, RTR_BY_READ));
	}
	write_bytes(&writer, frame->private_data, frame->private_size);
	assert(!writer.overrun);
	return MPA_FRAME_MAX - writer.left;
}

static void read_enhanced(struct reader *reader, struct mpa_frame *frame)
{
	uint16_t ird = read_be16(reader), ord = read_be16(reader);

	frame->ird = ird & DEPTH_MASK;
	frame->ord = ord & DEPTH_MASK;
	frame->peer_to_peer = ird & PEER_TO_PEER;
	/* Without that flag the other three mean nothing (RFC 6581, section 9.2). */
	if (frame->peer_to_peer)
		frame->rtrs = bit_if(ird & RTR_BY_SEND, MPA_RTR_SEND) |
			      bit_if(ord & RTR_BY_WRITE, MPA_RTR_WRITE) |
			      bit_if(ord & RTR_BY_READ, MPA_RTR_READ);
}

int mpa_frame_decode(struct mpa_frame *frame, enum mpa_kind kind, const uint8_t *bytes, size_t size)
{
	struct reader reader = reader_over(bytes, size);

	if (size && memcmp(bytes, keys[kind], MIN_OF(size, KEY_SIZE)) != 0)
		return -EPROTO;
	if (size < MPA_HEADER_SIZE)
		return (int)(MPA_HEADER_SIZE - size);
	read_span(&reader, KEY_SIZE);

	uint8_t flags = read_u8(&reader), revision = read_u8(&reader);
	uint16_t rest = read_be16(&reader);

	*frame = (struct mpa_frame){
		.kind = kind,
		.revision = revision,
		.markers = flags & FLAG_MARKERS,
		.crc = flags & FLAG_CRC,
		/* Reserved bits are not looked at: R in a request, and S in revision 1. */
		.reject = kind == MPA_REP && flags & FLAG_REJECT,
		.enhanced = revision == 2 && flags & FLAG_ENHANCED,
	};
	if (revision < 1 || revision > 2 || rest > MPA_PRIVATE_MAX ||
	    (frame->enhanced && rest < MPA_ENHANCED_SIZE))
		return -EPROTO;
	if (reader.left < rest)
		return (int)(rest - reader.left);
	if (frame->enhanced)
		read_enhanced(&reader, frame);
	frame->private_size = rest - (frame->enhanced ? MPA_ENHANCED_SIZE : 0);
	frame->private_data = read_span(&reader, frame->private_size);
	return 0;
}

const char *mpa_kind_name(enum mpa_kind kind)
{
	return kind == MPA_REQ ? "MPA_REQ" : "MPA_REP";
}

void mpa_frame_describe(const struct mpa_frame *frame, char *text, size_t size)
{
	char depths[sizeof ", IRD 65535, ORD 65535"] = "";

	if (frame->enhanced)
		snprintf(depths, sizeof depths, ", IRD %u, ORD %u", frame->ird, frame->ord);
	snprintf(text, size, "%srevision %u%s%s%s%s%s%s%s, %u byte%s of private data",
		 frame->reject ? "reject, " : "", frame->revision, frame->crc ? ", CRC" : "",
		 frame->markers ? ", markers" : "", depths,
		 frame->peer_to_peer ? ", peer-to-peer with RTR" : "",
		 frame->rtrs & MPA_RTR_SEND ? " Send" : "",
		 frame->rtrs & MPA_RTR_WRITE ? " Write" : "",
		 frame->rtrs & MPA_RTR_READ ? " Read" : "", frame->private_size,
		 frame->private_size == 1 ? "" : "s");
}
