/* scatter COUNT: earns a finding, a note and a leak at each of that many places, up to 1,024. */
#include <stdlib.h>

#include "loop.h"

static struct ibv_context *context;
static long left;

/*
 * An object's place is where it was created, and the caller of that. Gives the index of a P_Key,
 * for which the caller asks: there is no such one until COUNT is reached.
 */
static __attribute__((noinline)) int blunder(void)
{
	static char memory[8];

	if (left-- <= 0)
		return 0;

	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, memory, sizeof memory, 0) : NULL;

	must(mr && ibv_dealloc_pd(pd) == EBUSY && !ibv_dereg_mr(mr), "EBUSY");
	return 999;
}

#define TIMES_4(call) call, call, call, call

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	__be16 pkey;

	context = devices && *devices ? ibv_open_device(*devices) : NULL;
	must(argc == 2 && context, "start");
	left = strtol(argv[1], NULL, 10);
	TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(ibv_query_pkey(context, 1, blunder(), &pkey))))));
	ibv_free_device_list(devices);
	return 0;
}
