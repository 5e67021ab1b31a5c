/*
 * The ways to memory that recent releases of libibverbs have added, and that need nothing of an
 * adapter: its own example programs use them. They are newer than the system's headers, so they are
 * declared here under names that cannot clash with a later one's.
 */
#include <stdlib.h>
#include <unistd.h>

#include "preload/kernel/hook.h"
#include "preload/verbs/face.h"

/* struct ibv_buf, which programs cannot look into. */
struct buffer {
	struct ibv_pd *pd;
	void *start;
	size_t size;
};

/* struct ibv_mr_init_attr. It has grown, so a field may be read only if `given` names it. */
struct registration {
	size_t length;
	int access;
	uint64_t given;
	uint64_t iova;
	void *address;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
	const struct buffer *buffer;
};

enum {
	GIVEN_IOVA = 1 << 0,
	GIVEN_ADDRESS = 1 << 1,
	GIVEN_FD = 1 << 2,
	GIVEN_FD_OFFSET = 1 << 3,
	GIVEN_DMA_HANDLE = 1 << 4,
	GIVEN_BUFFER = 1 << 5,
};

EXPORT_AS(void *, ibv_alloc_buf, (struct ibv_pd * pd, size_t size, struct buffer **handle))
{
	struct buffer *buffer = malloc(sizeof *buffer);
	void *start = NULL;

	if (!buffer || verb_result(-posix_memalign(&start, (size_t)getpagesize(), size))) {
		free(buffer);
		return NULL;
	}
	*buffer = (struct buffer){ pd, start, size };
	*handle = buffer;
	return start;
}

EXPORT_AS(void, ibv_free_buf, (struct buffer * buffer))
{
	if (buffer)
		free(buffer->start);
	free(buffer);
}

EXPORT_AS(int, ibv_export_buf_dmabuf_fd, (struct buffer * buffer))
{
	(void)buffer;
	return verb_status(refusal(-ENODATA, "the buffer is no dma-buf"));
}

static int check(const struct ibv_pd *pd, const struct registration *wanted)
{
	uint64_t given = wanted->given;

	if (given >= 2 * GIVEN_BUFFER || (given & GIVEN_DMA_HANDLE))
		return refusal(-EOPNOTSUPP, "comp_mask has a DMA handle or an unknown bit");
	if (!(given & GIVEN_ADDRESS))
		return (given & GIVEN_FD) && !(given & GIVEN_BUFFER)
			       ? refusal(-EOPNOTSUPP, "the adapter takes no dma-buf")
			       : refusal(-EINVAL, "comp_mask gives no address");
	if (given & (GIVEN_FD | GIVEN_FD_OFFSET))
		return refusal(-EINVAL, "comp_mask gives both an address and a descriptor");
	if (!(given & GIVEN_BUFFER))
		return 0;

	const struct buffer *buffer = wanted->buffer;
	bool fits = buffer && buffer->pd == pd &&
		    range_within((uintptr_t)wanted->address, wanted->length,
				 (uintptr_t)buffer->start, buffer->size);

	return fits ? 0 : refusal(-EINVAL, "the range is not in a buffer of this PD");
}

EXPORT_AS(struct ibv_mr *, ibv_reg_mr_ex, (struct ibv_pd * pd, const struct registration *wanted))
{
	if (verb_result(check(pd, wanted)))
		return NULL;
	return ibv_reg_mr_iova2(pd, wanted->address, wanted->length,
				wanted->given & GIVEN_IOVA ? wanted->iova
							   : (uintptr_t)wanted->address,
				(unsigned)wanted->access);
}

EXPORT_AS(struct ibv_mr *, ibv_reg_buf_mr,
	  (struct ibv_pd * pd, struct buffer *buffer, void *address, size_t length, int access))
{
	return hook_ibv_reg_mr_ex(pd, &(struct registration){ .length = length,
							      .access = access,
							      .given = GIVEN_ADDRESS | GIVEN_BUFFER,
							      .address = address,
							      .buffer = buffer });
}
