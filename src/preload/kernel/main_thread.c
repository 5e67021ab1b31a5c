/* Notices the main thread's end, if that is not the process's: only then does a key's destructor
 * run. */
#include "base/os.h"

static pthread_key_t key;

static void note_end(void *unused)
{
	(void)unused;
	os_main_thread_ends();
}

/* In a child, the thread that forked is the main one. */
static void mark_main_thread(void)
{
	os_forget_threads();
	pthread_setspecific(key, &key);
}

__attribute__((constructor)) static void watch_main_thread(void)
{
	if (pthread_key_create(&key, note_end) == 0) {
		pthread_setspecific(key, &key);
		pthread_atfork(NULL, NULL, mark_main_thread);
	}
}
