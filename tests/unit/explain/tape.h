/* Packets without a link or a container, which a test writes out in any of them and has explained.
 */
#pragma once

#include <stdio.h>

#include "explain/dissect.h"
#include "explain/explain.h"
#include "testing.h"

enum cargo { CARGO_IP, CARGO_ARP, CARGO_INFINIBAND };

struct record {
	uint64_t ns;
	enum cargo cargo;
	uint8_t *bytes;
	size_t size;
};

struct tape {
	struct record *records;
	size_t count;
	uint64_t now_ns; /* of the next record; each moves it on by TAPE_STEP_NS */
};

#define TAPE_STEP_NS (2 * NS_PER_MS)

enum wrapping {
	AS_ETHERNET,
	AS_VLAN,
	AS_TWO_VLANS,
	AS_COOKED,
	AS_COOKED_2,
	AS_RAW,
	AS_LOOPBACK,
	AS_ERF_ETHERNET,
	/* RoCEv2 becomes native InfiniBand, with LIDs for its addresses. */
	AS_ERF_INFINIBAND,
	AS_INFINIBAND,
	WRAPPINGS
};

enum box { IN_PCAP, IN_NANOSECOND_PCAP, IN_PCAPNG, BOXES };

/* All zeroes is the whole tape in a plain pcap of Ethernet. */
struct form {
	enum wrapping wrapping;
	enum box box;
	bool big_endian, gzipped;
	bool twice; /* each packet on two interfaces; for pcapng */
	size_t snap_length, skip;
};

struct file {
	char *bytes;
	size_t size;
};

void tape_add(struct tape *tape, enum cargo cargo, const void *bytes, size_t size);
void tape_remove(struct tape *tape, size_t packet); /* from 1, here and below */
void tape_swap(struct tape *tape, size_t packet, size_t other_packet);
void tape_free(struct tape *tape);

/* Reads Ethernet or ERF with libpcap. Gives an empty tape if there is no such file. */
struct tape tape_load(const char *folder, const char *name);

/* The caller frees the bytes. */
struct file tape_write(const struct tape *tape, struct form form);

/* Feeds it in pieces of that size. The result lasts until the next call. */
const struct explanation *explain_file(struct file file, size_t piece);
const struct explanation *explain_tape(const struct tape *tape, struct form form);
size_t explained_memory(void);

/* Of each connection and then each exchange: "closed:disconnected+rtu_lost open:data_only". */
const char *verdicts(const struct explanation *explanation);

/* All three renderings, one after the other. Lasts until the next call. */
const char *rendered(const struct explanation *explanation, const char *name);

#define assert_contains(text, part)                                                                \
	do {                                                                                       \
		const char *whole = text;                                                          \
                                                                                                   \
		if (!strstr(whole, part))                                                          \
			fail_msg("no '%s' in: %s", part, whole);                                   \
	} while (0)
