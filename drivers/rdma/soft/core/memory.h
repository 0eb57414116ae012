/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_CORE_MEMORY_H
#define SOFT_CORE_MEMORY_H

/**
 * @file
 * Registered memory by any key: a window's too, or that of a region whose pages may be gone or may
 * fault. Each call gives false, and changes nothing, unless the key opens the whole range.
 */

#include <roce_wire.h>

#include "core/key.h"

struct soft_memory {
	const struct soft_domain *domain;
	rte_be32_t key;
	uint32_t access;
	uint64_t va;
	uint64_t length;
};

struct soft_atomic {
	uint64_t operand;
	uint64_t original; /**< Before: what to compare with. */
	uint8_t operation; /**< enum roce_operation. */
	bool applied;	   /**< Not if the word is misaligned. */
};

bool soft_memory_check(const struct soft_memory *memory);
bool soft_memory_read(const struct soft_memory *memory, uint8_t *to);
/** As soft_copy_in_order(), for at most a page. */
bool soft_memory_write(const struct soft_memory *memory, const uint8_t *from);
bool soft_memory_atomic(const struct soft_memory *memory, struct soft_atomic *atomic);
/** Make a range of a file mapping durable. */
bool soft_memory_persist(const struct soft_memory *memory);

/** soft_memory_check(), which the last translation may spare. */
static __rte_always_inline bool
soft_memory_allows(const struct soft_domain *domain, rte_be32_t key, uint64_t va, uint64_t length,
		   uint32_t access)
{
	uint8_t *at;

	return likely(soft_translate(domain, key, va, length, access, &at)) ||
	       soft_memory_check(&(struct soft_memory){domain, key, access, va, length});
}

static __rte_always_inline void
soft_atomic_apply(uint8_t *at, struct soft_atomic *atomic)
{
	uint64_t *word = (uint64_t *)at;

	atomic->applied = (uintptr_t)at % sizeof(*word) == 0;
	if (unlikely(!atomic->applied))
		return;
	if (atomic->operation == ROCE_FETCH_ADD)
		atomic->original = __atomic_fetch_add(word, atomic->operand, __ATOMIC_SEQ_CST);
	else if (atomic->operation == ROCE_COMPARE_SWAP)
		atomic->original =
			__sync_val_compare_and_swap(word, atomic->original, atomic->operand);
	else
		__atomic_store_n(word, atomic->operand, __ATOMIC_RELEASE);
}

#endif /* SOFT_CORE_MEMORY_H */
