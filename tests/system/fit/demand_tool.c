/* demand WHAT NUMBER...: asks the first adapter for that much, and prints "ok" or the errno for
 * each. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

static struct ibv_pd *pd;
static struct ibv_cq *cq;

static int outcome(const void *object)
{
	return object ? 0 : errno;
}

static int pair_with(struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = IBV_QPT_RC
	};

	return outcome(ibv_create_qp(pd, &init));
}

static int sges(uint32_t count)
{
	return pair_with((struct ibv_qp_cap){ .max_send_sge = count });
}

static int inline_bytes(uint32_t count)
{
	return pair_with((struct ibv_qp_cap){ .max_inline_data = count });
}

/* Each stays registered, and 0 deregisters the last one. */
static int bytes(uint32_t count)
{
	static struct ibv_mr *last;

	if (!count)
		return ibv_dereg_mr(last);

	void *memory = mmap(NULL, count, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, count, 0);

	last = mr ? mr : last;
	return outcome(mr);
}

static int vector(uint32_t number)
{
	return outcome(ibv_create_cq(pd->context, 1, NULL, NULL, (int)number));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*ask)(uint32_t number);
	} demands[] = { { "sges", sges },
			{ "inline", inline_bytes },
			{ "bytes", bytes },
			{ "vector", vector } };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	if (argc < 2 || !context || !(pd = ibv_alloc_pd(context)) ||
	    !(cq = ibv_create_cq(context, 1, NULL, NULL, 0)))
		return 2;
	for (size_t i = 0; i < ARRAY_SIZE(demands); i++) {
		for (int n = 2; n < argc && strcmp(argv[1], demands[i].name) == 0; n++) {
			int error = demands[i].ask((uint32_t)strtoul(argv[n], NULL, 10));

			printf("%s%c", error ? strerrorname_np(error) : "ok",
			       n + 1 < argc ? ' ' : '\n');
		}
	}
	return 0;
}
