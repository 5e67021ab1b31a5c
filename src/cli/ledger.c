#include "cli/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/failure.h"
#include "cli/json.h"
#include "control/account.h"

#define ENV_LEDGER "NOHCA_LEDGER"

static struct {
	char *path;
	FILE *own;
	int outer;
} ledger = { .outer = -1 };

bool ledger_is_awaited(void)
{
	const char *path = getenv(ENV_LEDGER);

	if (path && ledger.outer < 0 && !ledger.own)
		ledger.outer = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	return ledger.outer >= 0;
}

void ledger_begin(const struct session *session, uint64_t run_id)
{
	/* The daemon clears it away with its folder if we are killed. */
	ledger.path = format_text("%s/ledger-%016" PRIx64, session->folder, run_id);

	int fd = open(ledger.path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0 || !(ledger.own = fdopen(fd, "r")) || setenv(ENV_LEDGER, ledger.path, 1) < 0)
		die("cannot make %s: %s", ledger.path, strerror(errno));
}

/* In one write, since runs end side by side. */
static void tell_outer(const json_t *entry)
{
	char *text = ledger.outer >= 0 ? json_dumps(entry, JSON_COMPACT) : NULL;

	if (!text)
		return;

	size_t length = strlen(text);

	text[length++] = '\n';
	if (write(ledger.outer, text, length) != (ssize_t)length)
		complain("the outer run's report will lack this run: %s", strerror(errno));
	free(text);
}

static void tell_own_rules(const json_t *account)
{
	const json_t *rules = json_object_get(account, "faults");
	json_t *own = json_array();

	for (size_t i = 0; i < json_array_size(rules); i++)
		if (number_in(json_array_get(rules, i), "run") == getpid())
			json_array_append(own, json_array_get(rules, i));

	json_t *entry = json_pack("{so}", "faults", own);

	tell_outer(entry);
	json_decref(entry);
}

/* Numbers add up and lists grow. Names stay those of `sum`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as an account is
static void add(json_t *sum, json_t *entry)
{
	const char *key;
	json_t *value;

	json_object_foreach(entry, key, value) {
		json_t *so_far = json_object_get(sum, key);

		if (json_is_integer(value))
			json_object_set_new(
				sum, key,
				json_integer((json_int_t)((uint64_t)number_in(sum, key) +
							  json_integer_value(value))));
		else if (json_is_object(so_far))
			add(so_far, value);
		else if (json_is_array(so_far) && strcmp(key, "connections") != 0)
			json_array_extend(so_far, value);
		else if (json_is_array(so_far))
			for (size_t i = 0; i < json_array_size(value) &&
					   json_array_size(so_far) < ACCOUNT_MAX_CONNECTIONS;
			     i++)
				json_array_append(so_far, json_array_get(value, i));
	}
}

void ledger_finish(json_t *account, bool shares)
{
	json_t *bytes = json_object_get(account, "bytes"), *entry;

	if (shares)
		tell_own_rules(account);
	else
		tell_outer(account);
	if (!ledger.own)
		return;
	unlink(ledger.path);
	while ((entry = json_loadf(ledger.own, JSON_DISABLE_EOF_CHECK, NULL))) {
		tell_outer(entry);
		add(account, entry);
		json_decref(entry);
	}
	/* The two ends of a transfer may have been in two of them. */
	json_object_set_new(
		bytes, "moved",
		json_integer(MAX_OF(number_in(bytes, "initiated"), number_in(bytes, "served"))));
}
