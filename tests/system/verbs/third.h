/* A side beside the pair, in a process of its own. Its memory has no twin, and is not checked. */
#pragma once

#include "pair.h"

extern struct side *third;

/* It is opened with near's attributes. */
void start_third(void);
void kill_third(void);
/* Kills it if need be, and frees the side. */
void forget_third(void);
