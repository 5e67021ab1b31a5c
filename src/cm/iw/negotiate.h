/* What MPA's two frames say, and what follows from them (RFC 6581, sections 9 and 10). */
#pragma once

#include "base/device_info.h"
#include "wire/mpa_frame.h"

/* One end's own position. */
struct mpa_stance {
	struct mpa_wishes wishes;
	uint16_t ird, ord; /* what its program asked for */
	const struct device_limits *limits;
};

/* None of the frames made here has private data. */
struct mpa_frame mpa_make_request(const struct mpa_stance *own);
struct mpa_frame mpa_make_rejection(const struct mpa_frame *request);
struct mpa_frame mpa_make_acceptance(const struct mpa_stance *own, const struct mpa_frame *request,
				     struct mpa_terms *terms);

/* The initiator's terms, which may have a refusal. `reply` is enhanced if the request was. */
struct mpa_terms mpa_take_acceptance(const struct mpa_stance *own, const struct mpa_frame *reply);
