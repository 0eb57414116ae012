/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef COPY_H
#define COPY_H

/**
 * @file
 * Copies of payload.
 */

#include <stdint.h>
#include <string.h>

#include <rte_common.h>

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

/** Copy at least one byte, so that a thread which spins on the last word, or byte, then sees the
 * others. */
static __rte_always_inline void
soft_copy_ordered(uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t word = sizeof(uint64_t);

	if (length < word) {
		memcpy(to, from, length - 1);
		__atomic_thread_fence(__ATOMIC_RELEASE);
		to[length - 1] = from[length - 1];
		return;
	}
	soft_copy(to, from, length - word);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(to + length - word, from + length - word, word);
}

#endif /* COPY_H */
