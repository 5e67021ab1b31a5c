/* What the user wants of MPA, as a list of words in the environment. */
#pragma once

#include "wire/mpa_terms.h"

#define MPA_WISHES_VARIABLE "NOHCA_MPA"

/* `text` may be NULL. Gives NULL, or a sentence on what is wrong with it. */
const char *mpa_wishes_parse(struct mpa_wishes *wishes, const char *text);
