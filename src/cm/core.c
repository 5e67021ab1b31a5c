#include "cm/core.h"

void cm_release_child(struct cm_node *node, void *block, struct ref *parent)
{
	const struct cm_memory *memory = node->config.memory;

	object_release(parent);
	memory->release(memory, block);
}

void cm_start_timer(struct cm_node *node, struct timer *timer, uint64_t delay_ns)
{
	timer_start(node->config.timers, timer, cm_now_ns(node) + delay_ns / node->config.speedup);
}

uint8_t cm_scale_qp_timeout(const struct cm_node *node, uint8_t code)
{
	int halvings = 31 - __builtin_clz(node->config.speedup);

	/* 0 means for ever, so it is neither scaled nor reached. */
	return code ? (uint8_t)MAX_OF(code - halvings, 1) : 0;
}

void cm_trace(const struct cm_node *node, const struct cm_trace *trace)
{
	if (node->config.host->trace)
		node->config.host->trace(node->config.context, trace);
}

void cm_remark(struct cm_node *node, enum cm_counter what, const char *input, uint64_t owner)
{
	const struct cm_trace trace = {
		.owner = owner,
		.input = input,
		.remark = cm_counter_name(what),
	};

	node->counters.of[what]++;
	cm_trace(node, &trace);
}

const char *cm_counter_name(enum cm_counter counter)
{
	static const char *const names[CM_COUNTERS] = {
		[CM_COUNT_MALFORMED] = "malformed",
		[CM_COUNT_UNEXPECTED] = "unexpected",
		[CM_COUNT_DUPLICATE] = "duplicate",
		[CM_COUNT_STALE] = "stale",
		[CM_COUNT_NO_LISTENER] = "no_listener",
		[CM_COUNT_REFUSED] = "refused",
		[CM_COUNT_BACKLOG_FULL] = "backlog_full",
		[CM_COUNT_NO_MEMORY] = "no_memory",
		[CM_COUNT_RETRIES] = "retries",
		[CM_COUNT_TIMEOUTS] = "timeouts",
		[CM_COUNT_LATE_COMPLETIONS] = "late_completions",
		[CM_COUNT_CROWDED_OUT] = "crowded_out",
	};

	return names[counter];
}

uint16_t cm_adapter_pkey_index(const struct cm_adapter *adapter, uint16_t pkey)
{
	int index = adapter->port ? port_pkey_index(adapter->port, pkey) : 0;

	return (uint16_t)MAX_OF(index, 0);
}
