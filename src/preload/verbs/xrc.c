/* XRC domains, and the handles of their receive QPs. A send QP is made like any other. */
#include <fcntl.h>

#include "preload/verbs/face.h"

enum {
	DOMAIN_ATTRIBUTES = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
	OPEN_ATTRIBUTES = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
};

static int destroy_xrcd(struct handle *handle, bool forced)
{
	(void)forced;
	return xrcd_close(container_of(handle, struct face_xrcd, handle)->xrcd);
}

static int destroy_opening(struct handle *handle, bool forced)
{
	struct face_qp *face = container_of(handle, struct face_qp, handle);

	(void)forced;
	xrc_qp_close(face->qp, &face->opening);
	return 0;
}

static const struct handle_type xrcd_type = { HANDLE_XRCD, offsetof(struct face_xrcd, handle),
					      destroy_xrcd };
static const struct handle_type opening_type = { HANDLE_QP, offsetof(struct face_qp, handle),
						 destroy_opening };

static int check_domain(const struct ibv_xrcd_init_attr *attr)
{
	if (attr->comp_mask != DOMAIN_ATTRIBUTES)
		return refusal(attr->comp_mask > DOMAIN_ATTRIBUTES ? -EOPNOTSUPP : -EINVAL,
			       "comp_mask must have FD and OFLAGS, and no more");
	if (attr->fd == -1)
		return attr->oflags & O_CREAT
			       ? 0
			       : refusal(-EINVAL, "a domain with no file needs O_CREAT");
	return fcntl(attr->fd, F_GETFD) < 0
		       ? refusal(-EBADF, "fd is %d, which is not open", attr->fd)
		       : 0;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct face_xrcd *face;

	if (verb_result(check_domain(attr)) ||
	    !(face = handle_begin(&xrcd_type, sizeof *face, context)))
		return NULL;
	face->verbs.context = context;

	int error = xrcd_open(&face->handle.adapter->hca, attr->fd, attr->oflags,
			      &face->handle.listener, &face->xrcd);

	return handle_finish(&face->handle, OBJECT_OF(face->xrcd), error) ? &face->verbs : NULL;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return handle_destroy(&face_xrcd_of(xrcd)->handle);
}

/* Creates a QP if `qpn` is NULL. */
static struct ibv_qp *make_opening(struct ibv_context *context, struct ibv_xrcd *xrcd,
				   const uint32_t *qpn, void *qp_context)
{
	struct face_qp *face = handle_begin(&opening_type, sizeof *face, context);
	int error;

	if (!face)
		return NULL;
	face->opening.listener = &face->handle.listener;
	if (LACKS(&face->handle.adapter->hca.info, XRC))
		error = -EOPNOTSUPP;
	else if (!xrcd || xrcd->context != context)
		error = refusal(-EINVAL, "an XRC receive QP needs an XRC domain of its context");
	else if (qpn)
		error = xrc_qp_open(face_xrcd_of(xrcd)->xrcd, *qpn, &face->opening, &face->qp);
	else
		error = xrc_qp_create(face_xrcd_of(xrcd)->xrcd, &face->opening, &face->qp);
	if (!error)
		face->verbs = (struct ibv_qp){ .context = context,
					       .qp_context = qp_context,
					       .handle = face->qp->qpn,
					       .qp_num = face->qp->qpn,
					       .state = face->qp->state,
					       .qp_type = IBV_QPT_XRC_RECV };
	return handle_finish(&face->handle, OBJECT_OF(face->qp), error) ? &face->verbs : NULL;
}

struct ibv_qp *xrc_create_receiver(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	attr->cap = (struct ibv_qp_cap){ 0 };
	return make_opening(context, attr->comp_mask & IBV_QP_INIT_ATTR_XRCD ? attr->xrcd : NULL,
			    NULL, attr->qp_context);
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	if ((attr->comp_mask & ~(uint32_t)IBV_QP_OPEN_ATTR_CONTEXT) != OPEN_ATTRIBUTES ||
	    attr->qp_type != IBV_QPT_XRC_RECV) {
		verb_result(
			refusal(-EINVAL, "it takes NUM, XRCD and TYPE, which is IBV_QPT_XRC_RECV"));
		return NULL;
	}
	return make_opening(context, attr->xrcd, &attr->qp_num,
			    attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL);
}

void xrc_set_ops(struct verbs_context *verbs)
{
	verbs->open_xrcd = open_xrcd;
	verbs->close_xrcd = close_xrcd;
	verbs->open_qp = open_qp;
}
