/* Verbs that fail, each with its reason. */
#include <stdio.h>

#include "preload/check/check.h"
#include "wire/crc32c.h"

enum { REMEMBERED = 256 };

/* A program may try the same thing a million times, as when it posts to a full queue. */
static bool is_news(const char *verb, int error_number, const struct trail *trail)
{
	static _Atomic uint32_t seen[REMEMBERED];
	uint32_t digest = crc32c((uint32_t)error_number, verb, strlen(verb));

	digest = crc32c(digest, trail->addresses, (size_t)trail->depth * sizeof *trail->addresses);
	return atomic_exchange(&seen[digest % REMEMBERED], digest) != digest;
}

/*
 * Programs find out what an adapter can do by creating and asking, and a full queue only says to
 * come back later. But what is done to an object that exists is meant to work.
 */
static bool is_mistake(const char *verb, const struct handle *handle, int error_number)
{
	return (handle || strcmp(verb, "reg_mr") == 0) &&
	       (error_number == EINVAL || error_number == EBUSY || error_number == EFAULT ||
		error_number == ENODATA);
}

static void name_users(const struct handle *handle, char reason[REFUSAL_SIZE])
{
	const struct object *user;

	adapter_enter(handle->adapter);
	user = object_first_child(handle->events.object);
	if (user)
		snprintf(reason, REFUSAL_SIZE,
			 user->hexadecimal ? "%s 0x%06x still uses it" : "%s %u still uses it",
			 user->type->name, user->number);
	adapter_leave(handle->adapter);
}

void refused_verb(const char *verb, const struct handle *handle, int error_number)
{
	struct dossier *dossier = handle ? handle->dossier : NULL;
	char reason[REFUSAL_SIZE];
	struct trail trail;

	if (!refusal_take(reason) && handle && error_number == EBUSY)
		name_users(handle, reason);
	if (dossier)
		dossier->destroy_began_ns = 0;
	/* No event yet, or no entry at that index of a table: an answer, not a refusal. */
	if (error_number == EAGAIN || error_number == EINTR ||
	    (error_number == ENODATA && !reason[0]))
		return;
	trail_take(&trail);
	verb += strspn(verb, "_");
	if (!is_news(verb, error_number, &trail))
		return;
	say(&(struct statement){ is_mistake(verb, handle, error_number) &&
						 strcmp(reason, TAP_REFUSAL) != 0
					 ? REMARK_FINDING
					 : REMARK_NOTE,
				 TOPIC_REFUSED_VERB, subject_of(dossier), &trail, true },
	    "%s%s failed with %s: %s", strncmp(verb, "ibv_", strlen("ibv_")) ? "ibv_" : "", verb,
	    strerrorname_np(error_number), reason[0] ? reason : strerrordesc_np(error_number));
}
