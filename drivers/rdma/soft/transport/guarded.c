/* SPDX-License-Identifier: BSD-3-Clause */

/* Accesses to registered memory that may fault: on demand, of a file, or after an mprotect(). */

#include <rte_memory.h>
#include <rte_rdma_watch_driver.h>

#include "copy.h"

struct copy {
	uint8_t *to;
	const uint8_t *from;
	size_t length;
};

static void
read_bytes(void *arg)
{
	const struct copy *copy = arg;

	soft_copy(copy->to, copy->from, copy->length);
}

bool
soft_guarded_read(uint8_t *to, const uint8_t *from, size_t length)
{
	return rte_rdma_guard(from, length, read_bytes, &(struct copy){to, from, length});
}

static RTE_RDMA_UNSANITIZED void
try_to_write(volatile uint8_t *byte)
{
	uint8_t zero = 0;

	/* It faults as a store does, and changes nothing. */
	__atomic_compare_exchange_n(byte, &zero, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void
write_bytes(void *arg)
{
	const struct copy *copy = arg;
	uint8_t *last = copy->to + copy->length - 1;

	if (((uintptr_t)copy->to ^ (uintptr_t)last) >= RTE_PGSIZE_4K) {
		try_to_write(copy->to);
		try_to_write(last);
	}
	soft_place_ordered(NULL, copy->to, copy->from, copy->length);
}

bool
soft_guarded_write(uint8_t *to, const uint8_t *from, size_t length)
{
	return length == 0 ||
	       rte_rdma_guard(to, length, write_bytes, &(struct copy){to, from, length});
}

static __rte_always_inline void
change_word(struct soft_atomic *atomic)
{
	if (atomic->operation == SOFT_FETCH_ADD)
		atomic->original =
			__atomic_fetch_add(atomic->word, atomic->operand, __ATOMIC_SEQ_CST);
	else if (atomic->operation == SOFT_COMPARE_SWAP)
		__atomic_compare_exchange_n(atomic->word, &atomic->original, atomic->operand, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	else
		__atomic_store_n(atomic->word, atomic->operand, __ATOMIC_RELEASE);
}

static RTE_RDMA_UNSANITIZED void
change_guarded_word(void *atomic)
{
	change_word(atomic);
}

bool
soft_atomic_execute(struct soft_atomic *atomic, bool guarded)
{
	if (guarded)
		return rte_rdma_guard(atomic->word, sizeof(uint64_t), change_guarded_word, atomic);
	change_word(atomic);
	return true;
}
