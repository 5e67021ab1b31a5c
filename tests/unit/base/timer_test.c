#include "base/rng.h"
#include "base/timer.h"
#include "testing.h"

enum { TIMERS = 200 };

/* Beside each timer, what the queue should know about it. */
static struct model {
	struct timer timer;
	uint64_t deadline, order;
	bool running;
} models[TIMERS];

static const struct model *earliest(void)
{
	const struct model *best = NULL;

	for (const struct model *model = models; model < models + TIMERS; model++)
		if (model->running &&
		    (!best || model->deadline < best->deadline ||
		     (model->deadline == best->deadline && model->order < best->order)))
			best = model;
	return best;
}

static void expire(struct timer *timer)
{
	struct model *model = container_of(timer, struct model, timer);

	assert_ptr_equal(model, earliest());
	model->running = false;
}

static void timers_expire_by_deadline_and_then_by_start(void **state)
{
	struct timer_queue queue = { 0 };
	struct rng rng = { 1 };
	uint64_t now = 0;

	(void)state;
	for (int i = 0; i < TIMERS; i++)
		timer_init(&models[i].timer, expire);
	for (uint64_t step = 0; step < 50000; step++) {
		struct model *model = &models[rng_below(&rng, TIMERS)];

		model->running = rng_below(&rng, 4);
		model->deadline = now + rng_below(&rng, 50);
		model->order = step;
		if (model->running)
			timer_start(&queue, &model->timer, model->deadline);
		else
			timer_stop(&queue, &model->timer);
		if (rng_below(&rng, 10) == 0) {
			timer_queue_run(&queue, ++now);
			assert_true(timer_queue_deadline(&queue) > now);
		}

		const struct model *next = earliest();

		assert_int_equal(timer_queue_deadline(&queue), next ? next->deadline : TIME_NEVER);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(timers_expire_by_deadline_and_then_by_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
