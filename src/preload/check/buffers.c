/* Send buffers that change while the adapter has them. */
#include <inttypes.h>
#include <stdlib.h>

#include "preload/check/check.h"
#include "wire/crc32c.h"

struct fingerprint {
	uint32_t crc;
	bool taken;
};

static bool digest(const struct qp *qp, const struct send_wqe *wqe, uint32_t *crc)
{
	struct span memory = { 0 };

	if (wqe->status != IBV_WC_SUCCESS || (wqe->flags & IBV_SEND_INLINE) ||
	    !send_wqe_map(qp, wqe, 0, wqe->length, &memory) || !regions_vouch_for(&memory) ||
	    send_wqe_fetches(wqe))
		return false;
	*crc = 0;
	for (uint32_t i = 0; i < memory.count; i++)
		*crc = crc32c(*crc, memory.parts[i].iov_base, memory.parts[i].iov_len);
	return true;
}

static struct fingerprint *fingerprint_of(struct qp *qp, uint32_t place)
{
	struct dossier *dossier = dossier_of(qp->listener);

	if (dossier && !dossier->fingerprints)
		dossier->fingerprints =
			calloc(qp->sq.index_mask + 1, sizeof *dossier->fingerprints);
	return dossier && dossier->fingerprints ? &dossier->fingerprints[place & qp->sq.index_mask]
						: NULL;
}

void buffers_posted(struct qp *qp, uint32_t place)
{
	struct fingerprint *fingerprint = fingerprint_of(qp, place);

	if (fingerprint)
		fingerprint->taken = digest(qp, send_queue_at(&qp->sq, place), &fingerprint->crc);
}

void buffers_compare(struct qp *qp, uint32_t place)
{
	struct fingerprint *fingerprint = fingerprint_of(qp, place);
	const struct send_wqe *wqe = send_queue_at(&qp->sq, place);
	uint32_t crc;

	if (!fingerprint || !fingerprint->taken)
		return;
	fingerprint->taken = false;
	if (digest(qp, wqe, &crc) && crc != fingerprint->crc)
		say(FINDING(CHANGED_BUFFER, &dossier_of(qp->listener)->subject),
		    "the %u bytes at 0x%" PRIx64 " of request %" PRIu64
		    " changed between its post and its completion; the buffer is the adapter's "
		    "until then, unless it is sent inline",
		    wqe->length, wqe->sges->addr, wqe->wr_id);
}
