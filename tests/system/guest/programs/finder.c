/* finder LIBRARY: is not linked with libibverbs, and looks each verb up at its version, as NCCL
 * does. */
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>

static void *library;

static void *find(const char *name, const char *version)
{
	void *verb = dlvsym(library, name, version);

	if (!verb)
		errx(1, "%s", dlerror());
	return verb;
}

#define VERB(name, version) ((__typeof__(name) *)find(#name, "IBVERBS_" version))

int main(int argc, char **argv)
{
	static char memory[64];

	if (argc != 2 || !(library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)))
		errx(1, "cannot load it");

	struct ibv_device **devices = VERB(ibv_get_device_list, "1.1")(NULL);
	struct ibv_context *context =
		devices && *devices ? VERB(ibv_open_device, "1.1")(*devices) : NULL;
	struct ibv_pd *pd = context ? VERB(ibv_alloc_pd, "1.1")(context) : NULL;

	if (!pd || !VERB(ibv_reg_mr_iova2, "1.8")(pd, memory, sizeof memory, (uintptr_t)memory, 0))
		err(1, "no adapter");
	VERB(ibv_query_ece, "1.10");
	VERB(ibv_reg_dmabuf_mr, "1.12");
	puts(VERB(ibv_get_device_name, "1.1")(*devices));
	VERB(ibv_free_device_list, "1.1")(devices);
	return VERB(ibv_close_device, "1.1")(context) || dlclose(library);
}
