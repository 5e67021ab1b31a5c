#include "explain/words.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "explain/dissect.h"

enum { MOST_TEXT_SHOWN = 48, MOST_BYTES_SHOWN = 12 };

struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result.text, sizeof result.text, format, arguments);
	va_end(arguments);
	return result;
}

void phrase_add(struct phrase *list, const char *format, ...)
{
	struct phrase item;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(item.text, sizeof item.text, format, arguments);
	va_end(arguments);
	if (*item.text)
		*list = *list->text ? phrase("%s, %s", list->text, item.text) : item;
}

struct phrase counted(uint64_t count, const char *noun)
{
	return phrase("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct phrase in_times(uint64_t count)
{
	return count == 1 ? phrase("once") : count == 2 ? phrase("twice") : counted(count, "time");
}

struct phrase in_bytes(uint64_t bytes)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes / 1024;
	size_t unit = 0;

	if (bytes < 100000)
		return counted(bytes, "byte");
	for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1024;
	return phrase("%.1f %s", value, units[unit]);
}

struct phrase in_time(int64_t ns)
{
	double us = ns > 0 ? (double)ns / 1e3 : 0;

	return us < 999.5     ? phrase("%.0f us", us)
	       : us < 999.5e3 ? phrase("%.3g ms", us / 1e3)
	       : us < 999.5e6 ? phrase("%.3g s", us / 1e6)
			      : phrase("%.0f s", us / 1e6);
}

struct phrase in_packets(const struct marks *marks)
{
	struct phrase list = { "" };
	uint64_t shown = marks->count > MARKS_KEPT ? MARKS_KEPT - 1 : marks->count;

	for (uint64_t i = 0; i < shown; i++)
		phrase_add(&list, "%" PRIu64, marks->packets[i]);
	if (shown < marks->count)
		return phrase("packets %s ... %" PRIu64, list.text, marks->last.packet);
	return phrase("packet%s %s", shown == 1 ? "" : "s", list.text);
}

struct phrase address_text(const struct gid *address)
{
	struct phrase result = { "" };

	if (address_is_lid(address))
		return phrase("LID %u", lid_of_address(address));
	if (gid_is_ipv4(address))
		inet_ntop(AF_INET, address->raw + GID_IPV4_OFFSET, result.text, sizeof result.text);
	else
		inet_ntop(AF_INET6, address->raw, result.text, sizeof result.text);
	return result;
}

static bool is_printable(uint8_t byte)
{
	return byte >= ' ' && byte <= '~';
}

struct phrase inert(const void *bytes, size_t size)
{
	struct phrase result = { "" };
	char *next = result.text, *end = result.text + sizeof result.text;

	for (const uint8_t *byte = bytes; size; byte++, size--) {
		if ((size_t)(end - next) < sizeof "\\xff...") {
			snprintf(next, end - next, "...");
			break;
		}
		next += is_printable(*byte) && *byte != '"' && *byte != '\\'
				? snprintf(next, end - next, "%c", *byte)
				: snprintf(next, end - next, "\\x%02x", *byte);
	}
	return result;
}

struct phrase private_data_text(const uint8_t *bytes, size_t size)
{
	char digits[2 * MOST_BYTES_SHOWN + 1];
	size_t printable = 0;

	while (size && !bytes[size - 1])
		size--;
	if (!size)
		return (struct phrase){ "" };
	for (size_t i = 0; i < size; i++)
		printable += is_printable(bytes[i]);
	if (4 * printable >= 3 * size)
		return phrase("private data \"%s\"%s",
			      inert(bytes, MIN_OF(size, MOST_TEXT_SHOWN)).text,
			      size > MOST_TEXT_SHOWN ? "..." : "");
	for (size_t i = 0; i < MIN_OF(size, MOST_BYTES_SHOWN); i++)
		snprintf(digits + 2 * i, sizeof digits - 2 * i, "%02x", bytes[i]);
	return phrase("private data %s%s", digits, size > MOST_BYTES_SHOWN ? "..." : "");
}
