/*
 * A card has acknowledged a message by the time that the program sees it, so a program may end
 * there and then. Ours may still owe the ACK.
 */
#include "device/adapter.h"
#include "preload/kernel/hook.h"

__attribute__((destructor)) static void before_exit(void)
{
	adapters_send_last_acks();
}

HOOK(void, _exit, (int status))
{
	adapters_send_last_acks();
	NEXT(_exit)(status);
}

HOOK(void, _Exit, (int status))
{
	adapters_send_last_acks();
	NEXT(_Exit)(status);
}
