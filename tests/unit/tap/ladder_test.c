/* Which way a ladder's arrows point, and how it shows faults. */
#include "testing.h"

#include "tap/ladder.h"

enum { ASKER = 0x11, ANSWERER = 0x22 };

static struct ladder ladder;

static void expect_line(uint64_t now_ns, struct cm_mad mad, struct fault_verdict verdict,
			const char *line)
{
	bool asks = mad.local_id == ASKER;
	struct packet_facts facts = { .kind = mad.kind,
				      .from = asks ? "a" : "bb",
				      .to = asks ? "bb" : "a" };

	assert_string_equal(ladder_message(&ladder, now_ns, &facts, &mad, &verdict), line);
}

static void the_asker_stays_on_the_left(void **state)
{
	(void)state;
	expect_line(NS_PER_S, (struct cm_mad){ .kind = CM_MAD_RTU, .local_id = ASKER, ANSWERER },
		    (struct fault_verdict){ .drop = true },
		    "     0.000 ms   a ----- RTU -----x bb  00000011>00000022  [dropped]");
	expect_line(NS_PER_S + 1500 * NS_PER_US,
		    (struct cm_mad){ .kind = CM_MAD_DREQ, .local_id = ANSWERER, ASKER },
		    (struct fault_verdict){ .copies = 1, .delay_ns = 2 * NS_PER_MS },
		    "     1.500 ms   a <---- DREQ ----- bb  00000022>00000011  [delayed by 2 ms]"
		    "  [duplicated]");
	expect_line(2 * NS_PER_S,
		    (struct cm_mad){ .kind = CM_MAD_DREP, .local_id = ASKER, ANSWERER },
		    (struct fault_verdict){ .reorder_ns = 1 },
		    "  1000.000 ms   a ----- DREP ----> bb  00000011>00000022  [reordered]");
	assert_string_equal(ladder_note(&ladder, NS_PER_S, "bb", false, "text"),
			    "     0.000 ms                      bb  text");
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(the_asker_stays_on_the_left) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
