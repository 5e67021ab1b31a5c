/*
 * A card has acknowledged a message by the time that the program sees it, so a program may end
 * there and then. Ours may still owe the ACK, or keep datagrams whose sends have completed.
 */
#include "device/adapter.h"
#include "preload/kernel/hook.h"

__attribute__((destructor)) static void before_exit(void)
{
	adapters_send_what_is_owed();
}

HOOK(void, _exit, (int status))
{
	adapters_send_what_is_owed();
	NEXT(_exit)(status);
}

HOOK(void, _Exit, (int status))
{
	adapters_send_what_is_owed();
	NEXT(_Exit)(status);
}
