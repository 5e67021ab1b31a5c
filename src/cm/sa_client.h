/*
 * A port's one client of the subnet administrator, which all users of the port share. It speaks
 * only MADs, to whichever manager the port names at that moment.
 *
 * A transaction id is used for one request and its repeats, and never again. So an answer that is
 * late, or whose request was cancelled, matches nothing, and at most makes us ask the SA what
 * holds. No callback comes from inside a call to this header, and a callback may make any call.
 */
#pragma once

#include "cm/node.h"
#include "wire/sa.h"

struct sa_query;
struct sa_member;

/*
 * `status` is 0, -ETIMEDOUT, or -EINVAL if the SA has refused; there is a record only with 0. This
 * is the end of the query.
 */
typedef void sa_path_answer(void *context, int status, const struct path_record *path);

struct sa_path_question {
	struct path_record wanted;
	uint64_t components;
	uint64_t timeout_ns; /* for all tries together */
	uint64_t owner;	     /* tags its packets */
	sa_path_answer *answer;
	void *context;
};

/* Both fail only with -ENOMEM. The adapter must be on a subnet. */
MUST_USE int sa_query_path(struct cm_adapter *adapter, const struct sa_path_question *question,
			   struct sa_query **query);
void sa_cancel(struct sa_query *query);

/*
 * As for a path. After a 0 one more call may come, with -ENETRESET: the manager no longer knows of
 * the membership. Any status but 0 is the end of the member.
 */
typedef void sa_group_answer(void *context, int status, const struct member_record *group);

struct sa_join {
	struct member_record wanted; /* with an MGID of zeroes, the SA picks a new one */
	uint64_t components;	     /* besides the MGID, the port's GID and the join state */
	uint64_t owner;
	sa_group_answer *answer;
	void *context;
};

/* The SA hears of a join state from its first member on the port, and when the last one leaves. */
MUST_USE int sa_join(struct cm_adapter *adapter, const struct sa_join *join,
		     struct sa_member **member);
/* At any time, also before the answer. */
void sa_leave(struct sa_member *member);
