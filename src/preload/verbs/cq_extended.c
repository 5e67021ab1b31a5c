/* ibv_start_poll() and its companions, which walk a CQ one completion at a time. */
#include "preload/verbs/face.h"

static struct face_cq *face_of(struct ibv_cq_ex *cq)
{
	return face_cq_of(ibv_cq_ex_to_cq(cq));
}

static int next_poll(struct ibv_cq_ex *cq)
{
	struct face_cq *face = face_of(cq);
	int taken = ibv_poll_cq(&face->verbs, 1, &face->current);

	if (taken != 1)
		return taken ? -taken : ENOENT;
	cq->wr_id = face->current.wr_id;
	cq->status = face->current.status;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_mutex_unlock(&face_of(cq)->polling);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (attr && attr->comp_mask)
		return EINVAL;
	pthread_mutex_lock(&face_of(cq)->polling);

	int error = cq->next_poll(cq);

	if (error)
		end_poll(cq);
	return error;
}

#define READER(type, field)                                                                        \
	static type read_##field(struct ibv_cq_ex *cq)                                             \
	{                                                                                          \
		return face_of(cq)->current.field;                                                 \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

void cq_set_extended_ops(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_vendor_err = read_vendor_err;
	cq->read_byte_len = read_byte_len;
	cq->read_imm_data = read_imm_data;
	cq->read_qp_num = read_qp_num;
	cq->read_src_qp = read_src_qp;
	cq->read_wc_flags = read_wc_flags;
	cq->read_slid = read_slid;
	cq->read_sl = read_sl;
	cq->read_dlid_path_bits = read_dlid_path_bits;
}
