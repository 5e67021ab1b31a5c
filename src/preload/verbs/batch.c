/*
 * The ibv_wr_* calls. Requests are built aside, without the adapter's lock, since a program may
 * call other verbs meanwhile. The first fault is kept for ibv_wr_complete() to return.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "preload/verbs/face.h"
#include "transport/posting.h"
#include "transport/requester.h"

/* An operation's flag is 1 << its opcode. */
_Static_assert(IBV_QP_EX_WITH_SEND_WITH_INV == 1 << IBV_WR_SEND_WITH_INV, "flags follow opcodes");

static struct face_qp *face_of(struct ibv_qp_ex *qp)
{
	return face_qp_of(&qp->qp_base);
}

static struct send_wqe *wqe_at(const struct face_qp *face, uint32_t index)
{
	return (struct send_wqe *)(face->batch.wqes + (size_t)index * face->qp->sq.wqe_size);
}

static void note(struct face_qp *face, int error)
{
	if (!face->batch.error)
		face->batch.error = error;
}

/* The request being built. After a fault, a spare one that is never posted. */
static struct send_wqe *current(struct face_qp *face)
{
	if (!face->batch.count)
		note(face, refusal(-EINVAL, "an ibv_wr_set_* call came before any request"));
	return wqe_at(face, face->batch.error ? face->qp->sq.max_wr : face->batch.count - 1);
}

/* A datagram cannot go without an address, nor an XRC request without its SRQ. */
static void check_current_is_complete(struct face_qp *face)
{
	if (face->batch.lacks_address)
		note(face,
		     refusal(-EINVAL,
			     "a request lacks its ibv_wr_set_ud_addr or ibv_wr_set_xrc_srqn"));
}

static struct send_wqe *begin(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
	struct face_qp *face = face_of(qp);

	check_current_is_complete(face);
	face->batch.lacks_address =
		face->qp->type == IBV_QPT_UD ||
		(qp_is_xrc(face->qp) && opcode != IBV_WR_BIND_MW && opcode != IBV_WR_LOCAL_INV);
	if (!(face->batch.operations & UINT64_C(1) << opcode))
		note(face, refusal(-EINVAL, "the QP's send_ops_flags lack opcode %u", opcode));
	if (face->batch.count++ >= face->qp->sq.max_wr)
		note(face, refusal(-ENOMEM, "the batch is longer than the send queue's %u entries",
				   face->qp->sq.max_wr));
	note(face, send_wqe_begin(face->qp, current(face), opcode, qp->wr_id, qp->wr_flags));
	return current(face);
}

static void wr_send(struct ibv_qp_ex *qp)
{
	begin(qp, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm_data)
{
	begin(qp, IBV_WR_SEND_WITH_IMM)->immediate = imm_data;
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_SEND_WITH_INV)->immediate = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	begin(qp, IBV_WR_LOCAL_INV)->immediate = rkey;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin(qp, IBV_WR_RDMA_WRITE)->remote = (struct remote_operands){ address, 0, 0, rkey };
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
			      __be32 imm_data)
{
	struct send_wqe *wqe = begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM);

	wqe->remote = (struct remote_operands){ address, 0, 0, rkey };
	wqe->immediate = imm_data;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address)
{
	begin(qp, IBV_WR_RDMA_READ)->remote = (struct remote_operands){ address, 0, 0, rkey };
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
			      uint64_t compare, uint64_t swap)
{
	begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP)->remote =
		(struct remote_operands){ address, swap, compare, rkey };
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address, uint64_t add)
{
	begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD)->remote =
		(struct remote_operands){ address, add, 0, rkey };
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	note(face_of(qp), wqe_set_bind(begin(qp, IBV_WR_BIND_MW), mw, rkey, info, IBV_MW_TYPE_2));
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct face_qp *face = face_of(qp);

	note(face, face->qp->type == IBV_QPT_UD
			   ? wqe_set_destination(current(face), ah, qpn, qkey)
			   : refusal(-EINVAL, "ibv_wr_set_ud_addr is for UD QPs"));
	face->batch.lacks_address = false;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srq_number)
{
	struct face_qp *face = face_of(qp);

	if (!qp_is_xrc(face->qp))
		note(face, refusal(-EINVAL, "only an XRC request names an SRQ"));
	wqe_set_srq(current(face), srq_number);
	face->batch.lacks_address = false;
}

/* The request whose data is to be set, with none yet; or NULL after a fault. */
static struct send_wqe *without_data(struct face_qp *face)
{
	struct send_wqe *wqe = current(face);

	if (face->batch.error)
		return NULL;
	wqe->flags &= (uint8_t)~IBV_SEND_INLINE;
	wqe->length = 0;
	return wqe;
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	struct face_qp *face = face_of(qp);
	struct send_wqe *wqe = without_data(face);

	if (wqe)
		note(face, send_wqe_set_sges(face->qp, wqe, sges, count));
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(qp, 1, &(struct ibv_sge){ address, length, lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *buffers)
{
	struct face_qp *face = face_of(qp);
	struct send_wqe *wqe = without_data(face);

	for (size_t i = 0; wqe && i < count; i++)
		note(face, send_wqe_add_inline(face->qp, wqe, buffers[i].addr, buffers[i].length));
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
	wr_set_inline_data_list(qp, 1, &(struct ibv_data_buf){ address, length });
}

static void wr_start(struct ibv_qp_ex *qp)
{
	struct batch *batch = &face_of(qp)->batch;

	pthread_mutex_lock(&batch->building);
	batch->count = 0;
	batch->error = 0;
	batch->lacks_address = false;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	pthread_mutex_unlock(&face_of(qp)->batch.building);
}

static int post_all(struct face_qp *face)
{
	struct qp *qp = face->qp;

	adapter_enter_fast(face->handle.adapter);
	link_expect_train(qp->link);

	int error = send_queue_reserve(qp, face->batch.count);

	for (uint32_t i = 0; !error && i < face->batch.count; i++) {
		const struct send_wqe *wqe = wqe_at(face, i);

		memcpy(send_queue_next(&qp->sq), wqe, send_wqe_size(wqe));
		send_queue_commit(qp);
	}
	requester_run(qp);
	adapter_leave_fast(face->handle.adapter);
	return error;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct face_qp *face = face_of(qp);

	check_current_is_complete(face);

	int error = face->batch.error;

	if (!error)
		error = -hca_failure_at(&face->handle.adapter->hca, TAP_AT_ibv_post_send);
	if (!error)
		error = post_all(face);
	pthread_mutex_unlock(&face->batch.building);
	return verb_result_on(face, error);
}

static void set_operations(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;
	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_send_inv = wr_send_inv;
	qp->wr_local_inv = wr_local_inv;
	qp->wr_rdma_write = wr_rdma_write;
	qp->wr_rdma_write_imm = wr_rdma_write_imm;
	qp->wr_rdma_read = wr_rdma_read;
	qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
	qp->wr_bind_mw = wr_bind_mw;
	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
	qp->wr_set_sge = wr_set_sge;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data = wr_set_inline_data;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
}

int batch_init(struct face_qp *face, uint64_t operations)
{
	const struct send_queue *queue = &face->qp->sq;

	if (operations & ~(uint64_t)face->qp->opcodes)
		return refusal(-EOPNOTSUPP,
			       "a QP of this type and adapter cannot do send_ops_flags 0x%" PRIx64,
			       operations & ~(uint64_t)face->qp->opcodes);
	face->batch.wqes = reallocarray(NULL, queue->max_wr + 1, queue->wqe_size);
	if (!face->batch.wqes)
		return -ENOMEM;
	face->batch.operations = operations;
	pthread_mutex_init(&face->batch.building, NULL);
	set_operations(&face->extended);
	return 0;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return face_qp_of(qp)->batch.wqes ? &face_qp_of(qp)->extended : NULL;
}
