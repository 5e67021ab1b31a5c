/* Turns packets into frames for the taps that capture. */
#include "base/os.h"
#include "daemon/cm_remote.h"
#include "daemon/tap.h"

enum {
	GSI_SOURCE_PORT = 0xc000 + MAD_QPN,
	GSI_HOP_LIMIT = 64,
};

bool tap_captures(struct tap_parties parties)
{
	list_for_each(tap, &taps, struct tap, link)
		if (tap->outputs & TAP_WANTS_FRAMES && tap_concerns(parties, tap))
			return true;
	return false;
}

void tap_capture_frame(struct tap_parties parties, const uint8_t *bytes, size_t size)
{
	struct tap_frame frame;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	frame.seconds = now.tv_sec;
	frame.microseconds = now.tv_nsec / (long)NS_PER_US;
	memcpy(frame.bytes, bytes, size);
	list_for_each(tap, &taps, struct tap, link)
		if (tap->outputs & TAP_WANTS_FRAMES && tap_concerns(parties, tap))
			tap_emit(tap, TAP_FRAME, &frame, offsetof(struct tap_frame, bytes) + size);
}

void tap_capture_packet(struct tap_parties parties, const struct roce_route *route,
			const struct roce_packet *packet, bool is_corrupt)
{
	struct roce_route shown = *route;
	uint8_t frame[TAP_MAX_FRAME];

	/* Wireshark marks IPv6 without one as an error. */
	shown.udp_checksum = !gid_is_ipv4(&route->source);

	int size =
		tap_captures(parties) ? roce_frame_encode(&shown, packet, frame, sizeof frame) : 0;

	if (size <= 0)
		return;
	frame[size - 1] ^= is_corrupt;
	tap_capture_frame(parties, frame, size);
}

void tap_capture_native(struct tap_parties parties, const struct ib_route *route,
			const struct roce_packet *packet, bool is_corrupt)
{
	uint8_t record[TAP_MAX_FRAME], *frame = record + ERF_HEADER_SIZE;
	struct timespec now;

	if (!tap_captures(parties))
		return;

	int size = ib_frame_encode(route, packet, frame, sizeof record - ERF_HEADER_SIZE);

	if (size < 0)
		return;
	frame[size - IB_VCRC_SIZE - 1] ^= is_corrupt;
	clock_gettime(CLOCK_REALTIME, &now);
	erf_header_encode(record, size, now);
	tap_capture_frame(parties, record, ERF_HEADER_SIZE + (size_t)size);
}

static void capture_native(const struct tapped_packet *tapped)
{
	const struct cm_local_route *to = &tapped->packet.peer;
	const struct ib_route route = { .slid = tapped->slid,
					.dlid = to->lid,
					.sl = (uint8_t)to->sl };
	struct roce_packet packet = cm_remote_packet(&tapped->packet, tapped->psn);

	packet.pkey = to->pkey;
	tap_capture_native(tap_parties_of(tapped), &route, &packet, tapped->is_corrupt);
}

void tap_capture_mad(const struct tapped_packet *tapped)
{
	if (!tap_captures(tap_parties_of(tapped)))
		return;
	if (tapped->subnet_node) {
		capture_native(tapped);
		return;
	}

	const struct roce_route route = { .source = tapped->packet.source,
					  .destination = tapped->packet.destination,
					  .source_port = GSI_SOURCE_PORT,
					  .hop_limit = GSI_HOP_LIMIT };
	const struct roce_packet packet = cm_remote_packet(&tapped->packet, tapped->psn);

	tap_capture_packet(tap_parties_of(tapped), &route, &packet, tapped->is_corrupt);
}
