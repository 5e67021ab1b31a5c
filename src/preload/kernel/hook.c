#include "preload/kernel/hook.h"

#include <dlfcn.h>

void *hook_resolve(void *_Atomic *slot, const char *name)
{
	int saved = errno;
	void *next = dlsym(RTLD_NEXT, name);

	if (!next)
		dlerror(); /* an older libc lacks it, which is no error of the program's */
	atomic_store_explicit(slot, next, memory_order_relaxed);
	errno = saved;
	return next;
}
