/* One test's made-up traffic between the hosts A, which asks, and B. */
#pragma once

#include "tape.h"

enum host { A, B };

extern struct tape scene;

static inline struct gid address_of(enum host host)
{
	return gid_from_ipv4((uint8_t[]){ 192, 0, 2, (uint8_t)(1 + host) });
}

static inline void later(unsigned ms)
{
	scene.now_ns += ms * NS_PER_MS;
}

/* The next packet follows the last at once. */
static inline void at_once(void)
{
	scene.now_ns -= TAPE_STEP_NS - NS_PER_US;
}

/* The capture goes on for seconds, with traffic that is no RDMA. */
void silence(void);

/* Checks the verdicts, and that the output has those words. The scene then starts anew. */
#define expect(wanted, words) expect_in((struct form){ .box = IN_PCAPNG }, wanted, words)
#define expect_in(form, wanted, words)                                                             \
	do {                                                                                       \
		const struct explanation *explanation = explain_tape(&scene, form);                \
                                                                                                   \
		tape_free(&scene);                                                                 \
		assert_string_equal(verdicts(explanation), wanted);                                \
		assert_contains(rendered(explanation, "scene"), words);                            \
	} while (0)

#define SCENE(name) static void name(__attribute__((unused)) void **state)
