#include "explain/container.h"

#include <inttypes.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define PCAP_MICROSECONDS UINT32_C(0xa1b2c3d4)
#define PCAP_NANOSECONDS UINT32_C(0xa1b23c4d)
#define PCAP_PATCHED UINT32_C(0xa1b2cd34) /* with eight more bytes before each packet */

enum {
	MAGIC_SIZE = 4,
	PCAP_HEADER_SIZE = 24,
	PCAP_RECORD_SIZE = 16,
	PCAP_LINK_TYPE_MASK = 0xffff,

	BLOCK_SECTION = 0x0a0d0d0a,
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
	BLOCK_OVERHEAD = 12, /* its type, and its length twice */
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
	OPTION_RESOLUTION = 9,
	OPTION_OFFSET = 14,
	RESOLUTION_IS_BINARY = 0x80,

	GZIP_ONLY = MAX_WBITS + 16,
	INFLATED_SIZE = 128 << 10,
};

struct interface {
	uint32_t link_type, snap_length;
	uint64_t ticks_per_s, offset_s;
};

enum format { FORMAT_UNKNOWN, FORMAT_PCAP, FORMAT_PCAPNG };

struct container {
	struct pool *pool;
	void (*take)(void *, const struct frame *);
	void *context;
	enum container_state state;
	const char *problem;

	uint8_t first[2]; /* they tell gzip */
	size_t first_count;
	uint8_t *inflated; /* NULL unless gzipped */
	z_stream gzip;
	bool inside_member;

	enum format format;
	bool big_endian;
	size_t record_header_size;
	struct interface *interfaces;
	uint32_t interface_count, earlier_interfaces;
	uint64_t frames, last_ns;

	/* The start of a record whose end is still to come. */
	uint8_t *partial;
	size_t partial_size, partial_room, wanted;
};

static uint64_t number_at(const struct container *container, const uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[container->big_endian ? i : size - 1 - i];
	return value;
}

static uint32_t word_at(const struct container *container, const uint8_t *bytes)
{
	return (uint32_t)number_at(container, bytes, sizeof(uint32_t));
}

/* These two return 0, as the size of what could not be read. */
static size_t refuse(struct container *container, const char *problem)
{
	container->state = CONTAINER_FOREIGN;
	container->problem = problem;
	return 0;
}

static size_t give_up(struct container *container, const char *what, const char *why)
{
	container->state = container->format ? CONTAINER_BROKEN : CONTAINER_FOREIGN;
	container->problem =
		container->frames
			? pool_print(container->pool, "is %s after packet %" PRIu64 "%s", what,
				     container->frames, why)
			: pool_print(container->pool, "is %s before its first packet%s", what, why);
	return 0;
}

static void add_interface(struct container *container, struct interface interface)
{
	container->interfaces = pool_grow(container->pool, container->interfaces,
					  container->interface_count, sizeof interface);
	container->interfaces[container->interface_count++] = interface;
}

static uint64_t time_of(const struct interface *interface, uint64_t seconds, uint64_t ticks)
{
	uint64_t rate = interface->ticks_per_s;

	return (seconds + interface->offset_s + ticks / rate) * NS_PER_S +
	       (uint64_t)((unsigned __int128)(ticks % rate) * NS_PER_S / rate);
}

static void deliver(struct container *container, struct frame frame)
{
	frame.link_type = container->interfaces[frame.interface].link_type;
	frame.interface += container->earlier_interfaces;
	frame.length = MAX_OF(frame.length, frame.captured);
	container->frames++;
	container->last_ns = frame.time_ns;
	container->take(container->context, &frame);
}

/*
 * The read_ functions get the `size` bytes that there are of a record. They return how many it has
 * at least, and have dealt with it if that is no more.
 */
static size_t read_pcap_record(struct container *container, const uint8_t *bytes, size_t size)
{
	size_t header_size = container->record_header_size;

	if (size < header_size)
		return header_size;

	size_t captured = word_at(container, bytes + 8);

	if (captured > CONTAINER_LARGEST_RECORD)
		return give_up(container, "damaged", ": a packet claims more than 16 MiB");
	if (size >= header_size + captured)
		deliver(container,
			(struct frame){ .time_ns = time_of(container->interfaces,
							   word_at(container, bytes),
							   word_at(container, bytes + 4)),
					.bytes = bytes + header_size,
					.captured = captured,
					.length = word_at(container, bytes + 12) });
	return header_size + captured;
}

/* 0 if it is too fine to count. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	unsigned base = resolution & RESOLUTION_IS_BINARY ? 2 : 10;
	uint64_t ticks = 1;

	for (unsigned i = 0; i < (resolution & (RESOLUTION_IS_BINARY - 1U)); i++)
		if (__builtin_mul_overflow(ticks, base, &ticks))
			return 0;
	return ticks;
}

static bool take_interface(struct container *container, const uint8_t *body, size_t size)
{
	struct interface interface = { .ticks_per_s = NS_PER_S / NS_PER_US };

	if (size < 8)
		return false;
	interface.link_type = (uint32_t)number_at(container, body, 2);
	interface.snap_length = word_at(container, body + 4);
	for (size_t at = 8; at + 4 <= size;) {
		uint64_t code = number_at(container, body + at, 2);
		size_t length = number_at(container, body + at + 2, 2);

		at += 4;
		if (length > size - at)
			return false;
		if (code == OPTION_RESOLUTION && length == 1)
			interface.ticks_per_s = ticks_per_second(body[at]);
		if (code == OPTION_OFFSET && length == 8)
			interface.offset_s = number_at(container, body + at, length);
		at += align_up(length, 4);
	}
	add_interface(container, interface);
	return interface.ticks_per_s;
}

static bool take_packet(struct container *container, const uint8_t *body, size_t size,
			size_t index_size)
{
	enum { FIELDS_SIZE = 20 };

	if (size < FIELDS_SIZE)
		return false;

	uint32_t index = (uint32_t)number_at(container, body, index_size);
	uint64_t ticks =
		(uint64_t)word_at(container, body + 4) << 32 | word_at(container, body + 8);
	size_t captured = word_at(container, body + 12);

	if (index >= container->interface_count || captured > size - FIELDS_SIZE)
		return false;
	deliver(container,
		(struct frame){ .time_ns = time_of(&container->interfaces[index], 0, ticks),
				.interface = index,
				.bytes = body + FIELDS_SIZE,
				.captured = captured,
				.length = word_at(container, body + 16) });
	return true;
}

static bool take_simple_packet(struct container *container, const uint8_t *body, size_t size)
{
	if (size < 4 || !container->interface_count)
		return false;

	size_t length = word_at(container, body), snap = container->interfaces->snap_length;
	size_t room = snap ? MIN_OF(snap, size - 4) : size - 4;

	deliver(container, (struct frame){ .time_ns = container->last_ns,
					   .bytes = body + 4,
					   .captured = MIN_OF(length, room),
					   .length = length });
	return true;
}

static bool take_block(struct container *container, uint32_t type, const uint8_t *body, size_t size)
{
	switch (type) {
	case BLOCK_SECTION:
		container->earlier_interfaces += container->interface_count;
		container->interface_count = 0;
		return true;
	case BLOCK_INTERFACE:
		return take_interface(container, body, size);
	case BLOCK_PACKET:
	case BLOCK_OLD_PACKET:
		return take_packet(container, body, size, type == BLOCK_PACKET ? 4 : 2);
	case BLOCK_SIMPLE_PACKET:
		return take_simple_packet(container, body, size);
	default:
		return true;
	}
}

static size_t read_block(struct container *container, const uint8_t *bytes, size_t size)
{
	if (size < BLOCK_OVERHEAD)
		return BLOCK_OVERHEAD;

	uint32_t type = word_at(container, bytes);

	if (type == BLOCK_SECTION) {
		container->big_endian = bytes[8] == BYTE_ORDER_MAGIC >> 24;
		if (word_at(container, bytes + 8) != BYTE_ORDER_MAGIC)
			return give_up(container, "damaged", ": a section has no byte order");
		container->format = FORMAT_PCAPNG;
	}

	size_t length = word_at(container, bytes + 4);

	if (length < BLOCK_OVERHEAD || length % 4)
		return give_up(container, "damaged", ": a block has an impossible length");
	if (length > CONTAINER_LARGEST_RECORD)
		return give_up(container, "damaged", ": a block claims more than 16 MiB");
	if (type == BLOCK_INTERFACE && container->interface_count == CONTAINER_MOST_INTERFACES)
		return give_up(container, "unreadable",
			       ": a section has more than 65,536 interfaces");
	if (size >= length && (word_at(container, bytes + length - 4) != length ||
			       !take_block(container, type, bytes + 8, length - BLOCK_OVERHEAD)))
		return give_up(container, "damaged", ": a block contradicts itself");
	return length;
}

static const char *foreign_format(const uint8_t *magic)
{
	static const struct {
		const char *magic, *problem;
	} others[] = {
		{ "\x28\xb5\x2f\xfd", "is compressed with zstd: pipe it through 'zstd -dc'" },
		{ "\xfd\x37zX", "is compressed with xz: pipe it through 'xz -dc'" },
		{ "\x04\x22\x4d\x18", "is compressed with lz4: pipe it through 'lz4 -dc'" },
		{ "BZh", "is compressed with bzip2: pipe it through 'bzip2 -dc'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (memcmp(magic, others[i].magic, strlen(others[i].magic)) == 0)
			return others[i].problem;
	return "is not a capture: it is neither pcap nor pcapng";
}

static size_t read_file_header(struct container *container, const uint8_t *bytes, size_t size)
{
	if (size < MAGIC_SIZE)
		return MAGIC_SIZE;
	container->big_endian = bytes[0] == PCAP_MICROSECONDS >> 24;

	uint32_t magic = word_at(container, bytes);

	if (magic == BLOCK_SECTION)
		return read_block(container, bytes, size);
	if (magic != PCAP_MICROSECONDS && magic != PCAP_NANOSECONDS && magic != PCAP_PATCHED)
		return refuse(container, foreign_format(bytes));
	if (size >= PCAP_HEADER_SIZE) {
		container->format = FORMAT_PCAP;
		container->record_header_size = PCAP_RECORD_SIZE + (magic == PCAP_PATCHED ? 8 : 0);
		add_interface(
			container,
			(struct interface){
				.link_type = word_at(container, bytes + 20) & PCAP_LINK_TYPE_MASK,
				.ticks_per_s = magic == PCAP_NANOSECONDS ? NS_PER_S : 1000000 });
	}
	return PCAP_HEADER_SIZE;
}

static size_t read_record(struct container *container, const uint8_t *bytes, size_t size)
{
	return container->format == FORMAT_PCAP	    ? read_pcap_record(container, bytes, size)
	       : container->format == FORMAT_PCAPNG ? read_block(container, bytes, size)
						    : read_file_header(container, bytes, size);
}

/* Returns how many bytes it took. */
static size_t add_to_partial(struct container *container, const uint8_t *bytes, size_t size)
{
	size_t used = MIN_OF(size, container->wanted - container->partial_size);

	if (container->partial_room < container->wanted) {
		container->partial_room = container->wanted;
		container->partial =
			pool_resize(container->pool, container->partial, container->wanted);
	}
	memcpy(container->partial + container->partial_size, bytes, used);
	container->partial_size += used;
	if (container->partial_size == container->wanted) {
		container->wanted = read_record(container, container->partial, container->wanted);
		if (container->wanted <= container->partial_size)
			container->wanted = container->partial_size = 0;
	}
	return used;
}

static void feed_plain(struct container *container, const uint8_t *bytes, size_t size)
{
	while (size && !container->state) {
		size_t used = container->wanted ? add_to_partial(container, bytes, size)
						: read_record(container, bytes, size);

		if (used > size) {
			container->wanted = used;
			continue;
		}
		bytes += used;
		size -= used;
	}
}

static void feed_gzip(struct container *container, const uint8_t *bytes, uInt size)
{
	z_stream *gzip = &container->gzip;

	gzip->next_in = bytes;
	gzip->avail_in = size;
	do {
		container->inside_member |= gzip->avail_in > 0;
		gzip->next_out = container->inflated;
		gzip->avail_out = INFLATED_SIZE;

		int result = inflate(gzip, Z_NO_FLUSH);

		feed_plain(container, container->inflated, INFLATED_SIZE - gzip->avail_out);
		if (result == Z_STREAM_END) {
			container->inside_member = false;
			inflateReset(gzip);
		} else if (result != Z_OK && result != Z_BUF_ERROR && !container->state) {
			give_up(container, "damaged", ": its gzip data is corrupt");
		}
	} while (!container->state && (gzip->avail_in || !gzip->avail_out));
}

static void feed(struct container *container, const uint8_t *bytes, size_t size)
{
	if (!container->inflated) {
		feed_plain(container, bytes, size);
		return;
	}
	for (size_t at = 0; at < size && !container->state; at += INFLATED_SIZE)
		feed_gzip(container, bytes + at, (uInt)MIN_OF(size - at, INFLATED_SIZE));
}

static void *allocate_for_zlib(void *pool, uInt count, uInt size)
{
	return pool_resize(pool, NULL, (size_t)count * size);
}

static void free_for_zlib(void *pool, void *bytes)
{
	pool_free(pool, bytes);
}

static void start_gzip(struct container *container)
{
	container->inflated = pool_resize(container->pool, NULL, INFLATED_SIZE);
	container->gzip = (z_stream){ .zalloc = allocate_for_zlib,
				      .zfree = free_for_zlib,
				      .opaque = container->pool };
	if (inflateInit2(&container->gzip, GZIP_ONLY) != Z_OK)
		refuse(container, "is gzipped, and this machine's zlib does not work");
}

struct container *container_new(struct pool *pool, void (*take)(void *, const struct frame *),
				void *context)
{
	struct container *container = pool_new(pool, struct container);

	*container = (struct container){ .pool = pool, .take = take, .context = context };
	return container;
}

enum container_state container_feed(struct container *container, const uint8_t *bytes, size_t size)
{
	for (; size && container->first_count < sizeof container->first; size--) {
		container->first[container->first_count++] = *bytes++;
		if (container->first_count < sizeof container->first)
			continue;
		if (memcmp(container->first, "\x1f\x8b", sizeof container->first) == 0)
			start_gzip(container);
		feed(container, container->first, sizeof container->first);
	}
	feed(container, bytes, size);
	return container->state;
}

enum container_state container_end(struct container *container)
{
	if (container->state)
		return container->state;
	if (!container->first_count)
		refuse(container, "is empty, so it is not a capture");
	else if (container->inside_member || container->partial_size >= MAGIC_SIZE ||
		 (container->format && container->partial_size))
		give_up(container, "cut off", "");
	else if (!container->format)
		refuse(container, "is too short to be a capture");
	return container->state;
}

const char *container_problem(const struct container *container)
{
	return container->problem;
}
