/* The file of `--like`. The linker's --wrap keeps a refusal from ending the process. */
#include <setjmp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/devinfo.h"
#include "cli/failure.h"
#include "cli/limits.h"
#include "fuzz.h"

_Noreturn void __wrap_die(const char *format, ...);
void __wrap_complain(const char *format, ...);
__typeof__(devinfo_read) __real_devinfo_read, __wrap_devinfo_read;
EXPORT int __lsan_is_turned_off(void);

static jmp_buf refused;
static json_t *cards;

/* A refusal leaves its strings for exit to free. */
int __lsan_is_turned_off(void)
{
	return 1;
}

void __wrap_die(const char *format, ...)
{
	(void)format;
	json_decref(cards);
	longjmp(refused, 1);
}

void __wrap_complain(const char *format, ...)
{
	(void)format;
}

json_t *__wrap_devinfo_read(const char *path)
{
	return cards = __real_devinfo_read(path);
}

static void follow(const char *path)
{
	static struct options options;

	memset(&options, 0, sizeof options);
	cards = NULL;
	if (setjmp(refused))
		return;
	limits_follow_card(&options, path);
	assert(limit_wishes_are_possible(&options.request.limits));
}

void fuzz_one(struct reader input)
{
	int fd = memfd_create("like", MFD_CLOEXEC);
	ssize_t written = write(fd, input.next, input.left);
	char path[32];

	assert(written == (ssize_t)input.left);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	follow(path);
	close(fd);
}

void fuzz_seeds(void)
{
	static const char utf16[] = "\xff\xfeh\0c\0a\0_\0i\0d\0:\0x\0\n";

	seed_from_file(CAPTURES "/../system/fit/cards.txt");
	seed(utf16, sizeof utf16);
}
