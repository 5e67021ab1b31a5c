/* Conversions between the kernel's structures and the program's, which librdmacm imports. */
#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

#include "base/util.h"

EXPORT void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to,
				       const struct ib_uverbs_ah_attr *from);
EXPORT void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to,
				       const struct ib_uverbs_qp_attr *from);
EXPORT void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to,
					const struct ib_user_path_rec *from);
EXPORT void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to,
				      const struct ibv_sa_path_rec *from);

/* Most fields have the same name on both sides, but not the same place or width. */
#define SAME(field) .field = from->field

void ibv_copy_ah_attr_from_kern(struct ibv_ah_attr *to, const struct ib_uverbs_ah_attr *from)
{
	*to = (struct ibv_ah_attr){ SAME(grh.flow_label), SAME(grh.sgid_index),
				    SAME(grh.hop_limit),  SAME(grh.traffic_class),
				    SAME(dlid),		  SAME(sl),
				    SAME(src_path_bits),  SAME(static_rate),
				    SAME(is_global),	  SAME(port_num) };
	memcpy(&to->grh.dgid, from->grh.dgid, sizeof to->grh.dgid);
}

/* The caller has put the state that it asked about in `to`. */
void ibv_copy_qp_attr_from_kern(struct ibv_qp_attr *to, const struct ib_uverbs_qp_attr *from)
{
	*to = (struct ibv_qp_attr){ .qp_state = to->qp_state,
				    SAME(cur_qp_state),
				    SAME(path_mtu),
				    SAME(path_mig_state),
				    SAME(qkey),
				    SAME(rq_psn),
				    SAME(sq_psn),
				    SAME(dest_qp_num),
				    SAME(qp_access_flags),
				    SAME(pkey_index),
				    SAME(alt_pkey_index),
				    SAME(en_sqd_async_notify),
				    SAME(sq_draining),
				    SAME(max_rd_atomic),
				    SAME(max_dest_rd_atomic),
				    SAME(min_rnr_timer),
				    SAME(port_num),
				    SAME(timeout),
				    SAME(retry_cnt),
				    SAME(rnr_retry),
				    SAME(alt_port_num),
				    SAME(alt_timeout),
				    .cap = { SAME(max_send_wr), SAME(max_recv_wr),
					     SAME(max_send_sge), SAME(max_recv_sge),
					     SAME(max_inline_data) } };
	ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
	ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
}

#define COPY_PATH                                                                                  \
	do {                                                                                       \
		*to = (__typeof__(*to)){ SAME(dlid),                                               \
					 SAME(slid),                                               \
					 SAME(flow_label),                                         \
					 SAME(pkey),                                               \
					 SAME(hop_limit),                                          \
					 SAME(traffic_class),                                      \
					 SAME(numb_path),                                          \
					 SAME(sl),                                                 \
					 SAME(mtu_selector),                                       \
					 SAME(mtu),                                                \
					 SAME(rate_selector),                                      \
					 SAME(rate),                                               \
					 SAME(packet_life_time_selector),                          \
					 SAME(packet_life_time),                                   \
					 SAME(preference),                                         \
					 .raw_traffic = from->raw_traffic != 0,                    \
					 .reversible = from->reversible != 0 };                    \
		memcpy(&to->dgid, &from->dgid, sizeof to->dgid);                                   \
		memcpy(&to->sgid, &from->sgid, sizeof to->sgid);                                   \
	} while (0)

void ibv_copy_path_rec_from_kern(struct ibv_sa_path_rec *to, const struct ib_user_path_rec *from)
{
	COPY_PATH;
}

void ibv_copy_path_rec_to_kern(struct ib_user_path_rec *to, const struct ibv_sa_path_rec *from)
{
	COPY_PATH;
}
