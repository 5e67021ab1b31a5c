/* uthash, made not to exit when memory runs out: an item that could not be added has no `hh.tbl`.
 */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Empties a table whose handle is `hh`, and frees its items. */
#define hash_free_all(head)                                                                        \
	do {                                                                                       \
		void *item_ = (head);                                                              \
		HASH_CLEAR(hh, head);                                                              \
		while (item_) {                                                                    \
			void *next_ = ((__typeof__(head))item_)->hh.next;                          \
			free(item_);                                                               \
			item_ = next_;                                                             \
		}                                                                                  \
	} while (0)
