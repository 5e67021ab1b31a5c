/* Transactions with the SA, and the path query, which is no more than one. */
#include <errno.h>

#include "cm/sa/state.h"

enum { TRIES = 4 };

/* A speed-up shortens our timers, but does not make a manager answer sooner. */
#define SHORTEST_SCALED_INTERVAL_NS (25 * NS_PER_MS)

struct sa_query {
	struct sa_request request;
	sa_path_answer *answer;
	void *context;
};

static void transmit(struct sa_request *request)
{
	const struct cm_config *config = &request->adapter->node->config;

	timer_start(config->timers, &request->timer,
		    cm_now_ns(request->adapter->node) + request->interval_ns);
	config->host->send_to_sa(config->context, request->adapter, request->mad, request->owner,
				 request->interval_ns * TRIES);
}

static void end(struct sa_request *request, int status, const uint8_t *record)
{
	sa_request_stop(request);
	request->finish(request, status, record);
}

static void on_silence(struct timer *timer)
{
	struct sa_request *request = container_of(timer, struct sa_request, timer);

	if (--request->tries_left)
		transmit(request);
	else
		end(request, -ETIMEDOUT, NULL);
}

void sa_request_init(struct sa_request *request, struct cm_adapter *adapter,
		     void (*finish)(struct sa_request *request, int status, const uint8_t *record))
{
	request->adapter = adapter;
	request->finish = finish;
	list_init(&request->link);
	timer_init(&request->timer, on_silence);
}

uint8_t *sa_request_draft(struct sa_request *request, enum mad_method method,
			  enum sa_attribute attribute, uint64_t components)
{
	struct sa_client *client = &request->adapter->sa;

	sa_request_start(request->mad, method, attribute,
			 (uint64_t)client->agent_id << 32 | ++client->last_tid, components);
	return request->mad + SA_DATA_OFFSET;
}

void sa_request_send(struct sa_request *request, uint64_t timeout_ns, uint64_t owner)
{
	uint64_t interval_ns = timeout_ns / TRIES;

	request->interval_ns = MAX_OF(interval_ns / request->adapter->node->config.speedup,
				      MIN_OF(interval_ns, SHORTEST_SCALED_INTERVAL_NS));
	request->tries_left = TRIES;
	request->owner = owner;
	list_append(&request->adapter->sa.requests, &request->link);
	transmit(request);
}

void sa_request_stop(struct sa_request *request)
{
	timer_stop(request->adapter->node->config.timers, &request->timer);
	list_remove(&request->link);
}

static bool answers(const struct mad_header *answer, const struct sa_request *request)
{
	struct mad_header asked = mad_header_decode(request->mad);

	return answer->tid == asked.tid && answer->mgmt_class == asked.mgmt_class &&
	       answer->attribute == asked.attribute &&
	       answer->method == mad_response_method(asked.method);
}

void cm_adapter_receive_from_sa(struct cm_adapter *adapter, const uint8_t mad[MAD_SIZE])
{
	struct mad_header header = mad_header_decode(mad);

	/* A manager that is busy is asked again, like one that is silent. */
	if (header.status & MAD_STATUS_BUSY)
		return;
	list_for_each(request, &adapter->sa.requests, struct sa_request, link) {
		if (answers(&header, request)) {
			end(request, header.status ? -EINVAL : 0, mad + SA_DATA_OFFSET);
			return;
		}
	}
	if (header.attribute == SA_MEMBER_RECORD && !header.status)
		sa_groups_take_stray(adapter, &header, mad + SA_DATA_OFFSET);
	cm_remark(adapter->node, CM_COUNT_UNEXPECTED, "SA answer", 0);
}

void cm_adapter_port_changed(struct cm_adapter *adapter, unsigned events)
{
	enum {
		FORGETS = 1 << PORT_EVENT_ERROR | 1 << PORT_EVENT_LID_CHANGE |
			  1 << PORT_EVENT_GID_CHANGE | 1 << PORT_EVENT_REREGISTER,
		OPENS_A_WAY = 1 << PORT_EVENT_ACTIVE | 1 << PORT_EVENT_SM_CHANGE,
	};

	if (events & FORGETS)
		sa_groups_reset(adapter);
	if (events & 1 << PORT_EVENT_PKEY_CHANGE)
		sa_groups_follow_pkeys(adapter);
	if (!(events & OPENS_A_WAY))
		return;
	sa_groups_resume(adapter);
	list_for_each(request, &adapter->sa.requests, struct sa_request, link)
		transmit(request);
}

static void finish_query(struct sa_request *request, int status, const uint8_t *record)
{
	struct sa_query *query = container_of(request, struct sa_query, request);
	sa_path_answer *answer = query->answer;
	void *context = query->context;

	sa_cancel(query);
	if (status) {
		answer(context, status, NULL);
		return;
	}

	const struct path_record path = path_record_decode(record);

	answer(context, 0, &path);
}

int sa_query_path(struct cm_adapter *adapter, const struct sa_path_question *question,
		  struct sa_query **started)
{
	struct sa_query *query = cm_allocate(adapter->node, sizeof *query);

	if (!query)
		return -ENOMEM;
	query->answer = question->answer;
	query->context = question->context;
	sa_request_init(&query->request, adapter, finish_query);
	path_record_encode(&question->wanted,
			   sa_request_draft(&query->request, MAD_METHOD_GET, SA_PATH_RECORD,
					    question->components));
	sa_request_send(&query->request, question->timeout_ns, question->owner);
	*started = query;
	return 0;
}

void sa_cancel(struct sa_query *query)
{
	sa_request_stop(&query->request);
	cm_release(query->request.adapter->node, query);
}
