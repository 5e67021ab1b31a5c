/*
 * The verbs face: libibverbs's interface over an adapter. Each object that a program sees is its
 * public structure, a handle, and a pointer into the transport.
 *
 * This layer takes the adapter's lock, queues events, and turns the transport's errors into what
 * each man page promises.
 */
#pragma once

#include "device/adapter.h"
#include "preload/verbs/checker.h"
#include "preload/verbs/event_queue.h"
#include "transport/xrc.h"

/* In the order in which closing a context destroys them. */
enum handle_kind {
	HANDLE_MW,
	HANDLE_QP,
	HANDLE_AH,
	HANDLE_SRQ,
	HANDLE_XRCD,
	HANDLE_MR,
	HANDLE_DM,
	HANDLE_CQ,
	HANDLE_CHANNEL,
	HANDLE_PARENT_DOMAIN,
	HANDLE_TD,
	HANDLE_PD,
	HANDLE_KIND_COUNT,
};

struct handle;

struct handle_type {
	enum handle_kind kind;
	size_t offset; /* of the handle in its allocation */
	/* Destroys the object, unless it is in use and `forced` cannot help that. */
	int (*destroy)(struct handle *handle, bool forced);
};

/* A queue's memory, from the allocator of a parent domain. */
struct loan {
	struct ibv_pd *lender;
	void *memory;
	uint64_t resource;
};

struct handle {
	const struct handle_type *type;
	struct context *context;
	struct adapter *adapter;
	struct ref in_context;
	struct listener listener;
	struct event_source events;
	struct loan loans[2];
	struct dossier *dossier; /* the checker's */
};

struct context {
	struct verbs_context verbs;
	/* Providers keep their own state here, and vendor libraries peek at it. */
	uint8_t zeroes[64];
	struct adapter *adapter;
	struct object object; /* its children are its handles' objects */
	struct event_queue async_events;
	struct adapter_watcher watcher;
	/* See import.c. */
	struct context *next_open;
	uint64_t inode;
	uint32_t imports;
	bool is_estate; /* see inheritance.c */
};

static inline struct context *context_of(struct ibv_context *context)
{
	return container_of(context, struct context, verbs.context);
}

static inline struct adapter *adapter_behind(struct ibv_context *context)
{
	return context_of(context)->adapter;
}

/*
 * Creation begins with handle_begin(), which allocates and enters the adapter, and returns NULL
 * with errno set if it cannot. handle_finish() leaves it. If `error` is 0 it makes `object` the
 * context's child, and otherwise frees the allocation, sets errno and returns false.
 */
void *handle_begin(const struct handle_type *type, size_t size, struct ibv_context *context);
MUST_USE bool handle_finish(struct handle *handle, struct object *object, int error);

/* The object of something that may not have been created. */
#define OBJECT_OF(pointer) ((pointer) ? &(pointer)->object : NULL)

void handle_acknowledge(struct handle *handle, uint32_t events);

/* Destroys and frees it, once its delivered events are acknowledged. Gives a verb's result. */
int handle_destroy(struct handle *handle);
/* Inside the adapter: destroys all that the program has left in a context. */
void handle_destroy_all(struct context *context);

/* What most verbs return: 0 or a positive errno value, which some programs expect in errno too. */
#define verb_result(error) verb_result_of(__func__, NULL, error)
/* The same for a verb on one object. */
#define verb_result_on(face, error) verb_result_of(__func__, &(face)->handle, error)
/* What the others return: 0 or -1. */
#define verb_status(error) (verb_result(error) ? -1 : 0)

int verb_failed(const char *verb, const struct handle *handle, int error);

/* `verb` may lack its "ibv_". */
static inline int verb_result_of(const char *verb, const struct handle *handle, int error)
{
	return likely(!error) ? 0 : verb_failed(verb, handle, error);
}

/* 0, or the errno value that a fault rule fails this call with, which is then in errno too. */
#define verb_fault(adapter, verb)                                                                  \
	verb_result_of(#verb, NULL, -hca_failure_at(&(adapter)->hca, TAP_AT_##verb))

static inline int no_such_port(uint32_t port)
{
	return refusal(-EINVAL, "port_num is %u, and the only port is %d", port, DEVICE_PORT);
}

#define DEFINE_FACE(name, ...)                                                                     \
	struct face_##name {                                                                       \
		struct ibv_##name verbs;                                                           \
		struct handle handle;                                                              \
		__VA_ARGS__;                                                                       \
	};                                                                                         \
	static inline struct face_##name *face_##name##_of(struct ibv_##name *verbs)               \
	{                                                                                          \
		return (struct face_##name *)verbs;                                                \
	}

DEFINE_FACE(pd, struct pd *pd; struct ibv_parent_domain_init_attr parent; struct ref on_td)
DEFINE_FACE(dm, struct object *object; uint8_t * bytes; size_t length)
DEFINE_FACE(mr, struct mr *mr)
DEFINE_FACE(xrcd, struct xrcd *xrcd)
DEFINE_FACE(mw, struct mw *mw)
DEFINE_FACE(ah, struct ah *ah)
DEFINE_FACE(srq, struct srq *srq)
DEFINE_FACE(comp_channel, struct channel *channel)

struct face_cq {
	union {
		struct ibv_cq verbs;
		struct ibv_cq_ex extended;
	};
	struct cq *cq;
	struct handle handle;
	struct ref on_channel, in_parent_domain;
	/* From ibv_start_poll() to ibv_end_poll(). */
	pthread_mutex_t polling;
	struct ibv_wc current;
	uint64_t current_ns;
};

static inline struct face_cq *face_cq_of(struct ibv_cq *verbs)
{
	return (struct face_cq *)verbs;
}

/* The requests from ibv_wr_start() to ibv_wr_complete(), which posts them all or none. */
struct batch {
	pthread_mutex_t building;
	uint8_t *wqes;
	uint32_t count;
	int error;
	bool lacks_address;  /* the last of them has no address or XRC SRQ yet */
	uint64_t operations; /* enum ibv_qp_create_send_ops_flags */
};

struct face_qp {
	union {
		struct ibv_qp verbs;
		struct ibv_qp_ex extended;
	};
	/* Newer headers make the structure longer, and it does not say how long it is. */
	void *newer_operations[8];
	struct qp *qp;
	struct handle handle;
	struct batch batch;
	struct xrc_opening opening; /* of an XRC receive QP */
};

static inline struct face_qp *face_qp_of(struct ibv_qp *verbs)
{
	return (struct face_qp *)verbs;
}

/* Each of these fills in its part of a new context's tables of operations. */
void query_set_ops(struct verbs_context *verbs);
void memory_set_ops(struct verbs_context *verbs);
void cq_set_ops(struct verbs_context *verbs);
void qp_set_ops(struct verbs_context *verbs);
void srq_set_ops(struct verbs_context *verbs);
void post_set_ops(struct verbs_context *verbs);
void xrc_set_ops(struct verbs_context *verbs);
void paging_set_ops(struct verbs_context *verbs);
void device_memory_set_ops(struct verbs_context *verbs);
void parent_domain_set_ops(struct verbs_context *verbs);

/* These add the optional features to what a device reports. */
void features_report(const struct device_info *info, struct ibv_device_attr *attr);
void features_report_extended(const struct device_info *info, struct ibv_device_attr_ex *attr);

/* Registers a region that has been checked. If it lies in device memory, that is `dm`. */
struct ibv_mr *region_register(struct ibv_pd *pd, const struct region *region, struct object *dm);

/*
 * If `pd` has an allocator, these move a new object's queues to its memory. If that has none they
 * destroy the object, set errno and return false. They are called outside the adapter, since an
 * allocator may call verbs, and so is loans_repay().
 */
MUST_USE bool loans_take_for_qp(struct face_qp *face);
MUST_USE bool loans_take_for_srq(struct face_srq *face);
MUST_USE bool loans_take_for_cq(struct face_cq *face, struct ibv_pd *pd);
void loans_repay(const struct handle *handle);

/* Gives a new context the `cmd_fd` by which it can be imported. */
MUST_USE int import_offer(struct context *context);
/* Counts one ibv_close_device(). Returns whether it is the last, which really closes. */
bool import_withdraw(struct context *context);

/* Called in a forked child, for each context that is open. */
void inheritance_set_aside(struct context *context);
/* Outside any adapter: makes a context that was inherited fit to create things in. */
MUST_USE int inheritance_take_up(struct context *context);

struct ibv_qp *xrc_create_receiver(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

/* Makes the ibv_wr_* calls work on a QP. */
MUST_USE int batch_init(struct face_qp *face, uint64_t operations);
void cq_set_extended_ops(struct ibv_cq_ex *cq);
/* Comes after that, for a CQ that keeps stamps. */
void cq_set_timestamp_ops(struct ibv_cq_ex *cq);
int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values);

/* Outside the adapter: shows completions that have just been polled to `fail receive`. */
void receives_face_rules(struct face_cq *face, struct ibv_wc *wc, int count);

/* Ties a CQ to the channel in its public structure. */
MUST_USE int channel_attach(struct face_cq *cq);
void channel_detach(struct face_cq *cq);
void channel_completion_event(struct listener *listener);

/* For both ways of posting. */
MUST_USE int wqe_set_destination(struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
				 uint32_t qkey);
void wqe_set_srq(struct send_wqe *wqe, uint32_t srq_number);
MUST_USE int wqe_set_bind(struct send_wqe *wqe, const struct ibv_mw *mw, uint32_t rkey,
			  const struct ibv_mw_bind_info *info, enum ibv_mw_type type);

/* The listener of a QP, SRQ or CQ. */
void context_async_event(struct listener *listener, enum ibv_event_type type);

/* The description that a listed device was made from. */
const struct device_info *device_info_of(struct ibv_device *device);
