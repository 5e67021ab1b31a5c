#include "wire/mpa_terms.h"
#include "wire/terminate.h"

static const struct {
	enum terminate_cause cause;
	const char *text;
} causes[] = {
	{ TERMINATE_LOCAL, "a failure at its sender" },
	{ TERMINATE_PROTECTION_STAG, "a read names a key that is not valid" },
	{ TERMINATE_PROTECTION_BOUNDS, "a read reaches outside its key's memory" },
	{ TERMINATE_PROTECTION_RIGHTS, "the key or the QP does not allow that access" },
	{ TERMINATE_PROTECTION_STREAM, "a read names a key of another PD or QP" },
	{ TERMINATE_PROTECTION_WRAP, "a read's address wraps around" },
	{ TERMINATE_PROTECTION_INVALIDATE, "the key cannot be invalidated" },
	{ TERMINATE_OPERATION_VERSION, "the RDMAP version is unknown" },
	{ TERMINATE_OPERATION_OPCODE, "an opcode was not expected" },
	{ TERMINATE_OPERATION_OTHER, "a request is malformed" },
	{ TERMINATE_DDP_LOCAL, "a receive buffer at its sender cannot be filled" },
	{ TERMINATE_TAGGED_STAG, "a write names a key that is not valid" },
	{ TERMINATE_TAGGED_BOUNDS, "a write reaches outside its key's memory" },
	{ TERMINATE_TAGGED_STREAM, "a write names a key of another PD or QP" },
	{ TERMINATE_TAGGED_WRAP, "a write's address wraps around" },
	{ TERMINATE_TAGGED_VERSION, "the DDP version is unknown" },
	{ TERMINATE_UNTAGGED_QUEUE, "a message names the wrong queue" },
	{ TERMINATE_UNTAGGED_NO_BUFFER, "a send found no receive, or a read exceeded the IRD" },
	{ TERMINATE_UNTAGGED_MSN, "a message is out of sequence" },
	{ TERMINATE_UNTAGGED_OFFSET, "a segment has the wrong offset" },
	{ TERMINATE_UNTAGGED_TOO_LONG, "a send is longer than its receive" },
	{ TERMINATE_UNTAGGED_VERSION, "the DDP version is unknown" },
	{ TERMINATE_MPA_CRC, "an FPDU has a wrong CRC" },
	{ TERMINATE_MPA_LENGTH, "an FPDU has a wrong length or marker" },
	{ TERMINATE_MPA | MPA_IRD_TOO_SMALL, "the IRD is too small for the peer's ORD" },
	{ TERMINATE_MPA | MPA_NO_MATCHING_RTR, "no kind of RTR message suits both ends" },
};

const char *terminate_cause_text(enum terminate_cause cause)
{
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (causes[i].cause == cause)
			return causes[i].text;
	return terminate_kind(cause) == TERMINATE_MPA ? "MPA has failed" : "the cause is unknown";
}
