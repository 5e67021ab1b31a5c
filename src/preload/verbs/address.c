/* Address handles. */
#include "preload/verbs/face.h"

static int destroy_ah(struct handle *handle, bool forced)
{
	(void)forced;
	ah_destroy(container_of(handle, struct face_ah, handle)->ah);
	return 0;
}

static const struct handle_type ah_type = { HANDLE_AH, offsetof(struct face_ah, handle),
					    destroy_ah };

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct face_ah *face = handle_begin(&ah_type, sizeof *face, pd->context);

	if (!face)
		return NULL;

	int error = ah_create(face_pd_of(pd)->pd, attr, &face->ah);

	if (!handle_finish(&face->handle, OBJECT_OF(face->ah), error))
		return NULL;
	face->verbs = (struct ibv_ah){ pd->context, pd, face->ah->object.number };
	return &face->verbs;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ah)
{
	return handle_destroy(&face_ah_of(ah)->handle);
}

EXPORT int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
			       struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
	struct adapter *adapter = adapter_behind(context);
	bool has_grh = wc->wc_flags & IBV_WC_GRH;
	struct grh header;

	if (port_num != DEVICE_PORT)
		return verb_status(no_such_port(port_num));
	if (has_grh ? !grh_decode(&header, (const uint8_t *)grh) : !adapter->hca.subnet)
		return verb_status(refusal(-EINVAL,
					   "it takes a datagram's completion with IBV_WC_GRH, "
					   "and the first 40 bytes of its buffer"));
	*ah_attr = (struct ibv_ah_attr){ .port_num = DEVICE_PORT };
	adapter_enter(adapter);

	int error = has_grh ? address_of_sender(&adapter->hca.info, &header, ah_attr) : 0;

	adapter_leave(adapter);
	if (adapter->hca.subnet) {
		ah_attr->dlid = wc->slid;
		ah_attr->sl = wc->sl;
		ah_attr->src_path_bits = wc->dlid_path_bits;
	}
	return verb_status(error);
}

EXPORT struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc,
					    struct ibv_grh *grh, uint8_t port_num)
{
	struct ibv_ah_attr attr;

	if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr))
		return NULL;
	return ibv_create_ah(pd, &attr);
}
