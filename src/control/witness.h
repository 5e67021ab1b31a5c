/* What the witness (src/witness) tells `nohca explore`: records that it appends to a file. */
#pragma once

#include <signal.h>

#include "control/remark.h"

#define ENV_WITNESS "NOHCA_WITNESS" /* the file's path */
#define WITNESS_LIBRARY "libwitness.so"
/* Asks a thread where it is. It answers, and never goes on. */
#define WITNESS_SIGNAL (SIGRTMAX - 5)

enum { WITNESS_NAME_SIZE = 64 };

enum testimony_kind {
	TESTIMONY_STARTED, /* `name` is the program's */
	TESTIMONY_KILLED,  /* by `signal`, as its parent has learnt */
	TESTIMONY_WAITS,   /* `pid` is a thread, `name` its call or empty, and a site follows */
};

struct testimony {
	uint32_t kind;
	int32_t pid, signal;
	bool is_in_verbs;
	char name[WITNESS_NAME_SIZE];
};
