/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef COPY_H
#define COPY_H

/**
 * @file
 * Copies of payload.
 */

#include <stdint.h>
#include <string.h>

#include "soft.h"

/** memcpy(), without the call for a small packet. */
static __rte_always_inline void
soft_copy(uint8_t *to, const uint8_t *from, size_t length)
{
	if (length - 32 <= 32) {
		memcpy(to, from, 32);
		memcpy(to + length - 32, from + length - 32, 32);
	} else {
		memcpy(to, from, length);
	}
}

/** Copy received payload to its place, and meanwhile check the next packet if that is long. */
static __rte_always_inline void
soft_place(struct soft_engine *engine, uint8_t *to, const uint8_t *from, size_t length)
{
	if (engine == NULL || engine->unchecked == NULL) {
		soft_copy(to, from, length);
		return;
	}
	engine->next_is_good = roce_icrc_check_during_copy(engine->unchecked, to, from, length);
	engine->unchecked = NULL;
}

static __rte_always_inline void
soft_place_with_last(struct soft_engine *engine, uint8_t *to, const uint8_t *from, size_t length,
		     const size_t word)
{
	soft_place(engine, to, from, length - word);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(to + length - word, from + length - word, word);
}

/**
 * Place at least one byte, so that a thread which spins on the last word, of any width, sees that
 * change at once and then sees the rest.
 *
 * @param engine NULL if no packet can be waiting for its check.
 */
static __rte_always_inline void
soft_place_ordered(struct soft_engine *engine, uint8_t *to, const uint8_t *from, size_t length)
{
	if (likely(length >= sizeof(uint64_t)))
		soft_place_with_last(engine, to, from, length, sizeof(uint64_t));
	else if (length >= sizeof(uint32_t))
		soft_place_with_last(NULL, to, from, length, sizeof(uint32_t));
	else if (length >= sizeof(uint16_t))
		soft_place_with_last(NULL, to, from, length, sizeof(uint16_t));
	else
		soft_place_with_last(NULL, to, from, 1, sizeof(uint8_t));
}

/* guarded.c, for a QP that is `guarded`. Each gives false if the registered memory faults. */
bool soft_guarded_read(uint8_t *to, const uint8_t *from, size_t length);
/** As soft_place_ordered(), for at most a page. A fault leaves every byte as it was. */
bool soft_guarded_write(uint8_t *to, const uint8_t *from, size_t length);

/** An atomic operation on a word of registered memory. */
struct soft_atomic {
	enum {
		SOFT_FETCH_ADD,
		SOFT_COMPARE_SWAP,
		SOFT_STORE
	} operation;
	uint64_t *word;
	uint64_t operand;
	uint64_t original; /**< Before: what to compare with. */
};

/** @return false if the word faults. */
bool soft_atomic_execute(struct soft_atomic *atomic, bool guarded);

#endif /* COPY_H */
