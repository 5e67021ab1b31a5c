#include "base/futex.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os.h"

void futex_nap(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns)
{
	struct timespec timeout = os_timespec(timeout_ns);

	syscall(SYS_futex, word, FUTEX_WAIT, seen, &timeout);
}

/* Cancellation unwinds this frame, which would leave AddressSanitizer's marks on the stack. */
__attribute__((no_sanitize("address"))) int futex_sleep(_Atomic uint32_t *word, uint32_t seen,
							uint32_t bits)
{
	int type;

	// NOLINTNEXTLINE(cert-pos47-c): only around one system call, as libc does it
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	long result = syscall(SYS_futex, word, FUTEX_WAIT_BITSET, seen, NULL, NULL, bits);
	bool interrupted = result < 0 && errno == EINTR;

	pthread_setcanceltype(type, &type);
	return interrupted ? -EINTR : 0;
}

int futex_wake(_Atomic uint32_t *word, int most, uint32_t bits)
{
	return (int)syscall(SYS_futex, word, FUTEX_WAKE_BITSET, most, NULL, NULL, bits);
}
