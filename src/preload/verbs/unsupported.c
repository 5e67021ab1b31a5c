/* The public verbs for what is not built. Some are newer than the system's headers. */
#include "preload/verbs/unsupported.h"

int unsupported_errno(void)
{
	errno = EOPNOTSUPP;
	return EOPNOTSUPP;
}

// clang-format off
DOES_NOTHING(ibv_register_driver)

GIVES_NULL(ibv_alloc_dmah)
GIVES_NULL(ibv_create_comp_cntr)
GIVES_NULL(ibv_reg_dmabuf_mr)

GIVES_MINUS_ONE(ibv_dm_export_dmabuf_fd)

GIVES_ERRNO(_ibv_query_comp_cntr_caps)
GIVES_ERRNO(ibv_dealloc_dmah)
GIVES_ERRNO(ibv_destroy_comp_cntr)
GIVES_ERRNO(ibv_inc_comp_cntr)
GIVES_ERRNO(ibv_inc_err_comp_cntr)
GIVES_ERRNO(ibv_qp_attach_comp_cntr)
GIVES_ERRNO(ibv_query_ece)
GIVES_ERRNO(ibv_query_port_speed)
GIVES_ERRNO(ibv_read_comp_cntr)
GIVES_ERRNO(ibv_read_err_comp_cntr)
GIVES_ERRNO(ibv_resolve_eth_l2_from_gid)
GIVES_ERRNO(ibv_set_comp_cntr)
GIVES_ERRNO(ibv_set_ece)
GIVES_ERRNO(ibv_set_err_comp_cntr)
// clang-format on
