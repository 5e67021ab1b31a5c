/* The timer queue is a pairing heap. */
#include "base/timer.h"

static bool is_earlier(const struct timer *a, const struct timer *b)
{
	return a->deadline_ns != b->deadline_ns ? a->deadline_ns < b->deadline_ns
						: a->order < b->order;
}

/* Joins two heaps whose roots have no siblings. Either may be empty. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *root = is_earlier(a, b) ? a : b;
	struct timer *other = root == a ? b : a;

	other->sibling = root->child;
	if (root->child)
		root->child->before = other;
	other->before = root;
	root->child = other;
	return root;
}

static struct timer *pop_sibling(struct timer **siblings)
{
	struct timer *first = *siblings;

	if (first) {
		*siblings = first->sibling;
		first->sibling = first->before = NULL;
	}
	return first;
}

/* Melds in pairs from the left, then the pairs from the right: that is what bounds the cost. */
static struct timer *meld_siblings(struct timer *siblings)
{
	struct timer *pairs = NULL, *root = NULL;

	while (siblings) {
		struct timer *left = pop_sibling(&siblings);
		struct timer *pair = meld(left, pop_sibling(&siblings));

		pair->sibling = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, pop_sibling(&pairs));
	return root;
}

void timer_init(struct timer *timer, void (*expire)(struct timer *timer))
{
	*timer = (struct timer){ .expire = expire };
}

void timer_start(struct timer_queue *queue, struct timer *timer, uint64_t deadline_ns)
{
	timer_stop(queue, timer);
	timer->deadline_ns = deadline_ns;
	timer->order = queue->started++;
	timer->running = true;
	queue->root = meld(queue->root, timer);
	queue->count++;
}

void timer_stop(struct timer_queue *queue, struct timer *timer)
{
	if (!timer->running)
		return;

	if (timer == queue->root)
		queue->root = NULL;
	else if (timer->before->child == timer)
		timer->before->child = timer->sibling;
	else
		timer->before->sibling = timer->sibling;
	if (timer->sibling)
		timer->sibling->before = timer->before;

	queue->root = meld(queue->root, meld_siblings(timer->child));
	queue->count--;
	timer->child = timer->sibling = timer->before = NULL;
	timer->running = false;
}

void timer_queue_run(struct timer_queue *queue, uint64_t now_ns)
{
	while (queue->root && queue->root->deadline_ns <= now_ns) {
		struct timer *timer = queue->root;

		timer_stop(queue, timer);
		timer->expire(timer);
	}
}
