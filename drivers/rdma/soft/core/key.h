/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_CORE_KEY_H
#define SOFT_CORE_KEY_H

/**
 * @file
 * From a key and a range to memory. Every byte that the device touches is found here first.
 */

#include <sys/queue.h>

#include <rte_spinlock.h>

#include <rte_rdma_watch_driver.h>
#include <wqe_format.h>

#include "core/io.h"
#include "core/table.h"

/** Memory and the rights to it. */
struct soft_range {
	uint64_t iova;
	uint64_t length;
	uintptr_t host;	 /**< The address of `iova` in this process. */
	uint32_t access; /**< enum rte_rdma_access. */
};

/** What a key opens: a region, or a window while it is bound. */
struct soft_key {
	struct soft_entry entry;
	const struct rte_rdma_pd *pd;
	struct soft_range range;
	bool is_window;
	bool is_direct; /**< Atomic: a region of which no page is gone or may fault. */
};

#define SOFT_MR_CLOSED UINT32_MAX

struct soft_mr {
	struct rte_rdma_mr base;
	struct soft_key key;
	uint32_t windows; /**< Atomic: how many are bound to it, or SOFT_MR_CLOSED. */
	struct rte_rdma_watch *watch;
};

/**
 * Any engine may bind or use a window. Its entry has the allocated key; a lock guards the rest, and
 * is held during an access, so that the old key is dead when a bind completes.
 */
struct soft_mw {
	struct rte_rdma_mw base;
	struct soft_key key;
	rte_spinlock_t lock;
	uint32_t rkey;
	struct soft_mr *mr;		 /**< NULL if unbound or of length 0. */
	const struct soft_domain *owner; /**< Type 2: the one QP that may use it. */
	LIST_ENTRY(soft_mw) of_owner;
};

/** The region that an engine last used with one kind of access. It holds until the pass ends. */
struct soft_translation {
	uint64_t iova;
	uint64_t length;
	uintptr_t host;
	const struct rte_rdma_pd *pd;
	uint64_t key; /**< As on the wire; none has more than 32 bits. */
};

/** One for no rights, and one for each up to RTE_RDMA_ACCESS_REMOTE_ATOMIC. */
#define SOFT_NB_TRANSLATIONS 5

/** The keys that one QP or SRQ may use. */
struct soft_domain {
	const struct soft_tables *tables;
	const struct rte_rdma_pd *pd;
	struct soft_translation *translations; /**< Those of its engine. */
	LIST_HEAD(, soft_mw) windows;	       /**< Those of type 2 that the QP has bound. */
};

static __rte_always_inline void
soft_translations_forget(struct soft_translation *translations)
{
	for (int i = 0; i < SOFT_NB_TRANSLATIONS; i++)
		translations[i].key = UINT64_MAX;
}

/** The one range check. */
static __rte_always_inline bool
soft_range_holds(uint64_t range_length, uint64_t offset, uint64_t length)
{
	if (unlikely(offset > range_length))
		return false;
	return likely(length <= range_length - offset);
}

/** The address of some bytes, or NULL unless the range grants `access` to them all. */
static __rte_always_inline uint8_t *
soft_range_open(const struct soft_range *range, uint64_t va, uint64_t length, uint32_t access)
{
	if (unlikely((range->access & access) != access) ||
	    !soft_range_holds(range->length, va - range->iova, length))
		return NULL;
	return (uint8_t *)(range->host + (va - range->iova));
}

/** The range of a region that the processor may simply use with this access, or NULL. */
__attribute__((pure)) const struct soft_range *soft_key_lookup(const struct soft_domain *domain,
							       rte_be32_t key, uint32_t access);

/** The same, remembered. @param access One right, or none. */
static __rte_always_inline const struct soft_translation *
soft_translation_of(const struct soft_domain *domain, rte_be32_t key, uint32_t access)
{
	struct soft_translation *last = &domain->translations[rte_fls_u32(access)];
	const struct soft_range *range;

	if (likely(key == last->key && domain->pd == last->pd))
		return last;
	range = soft_key_lookup(domain, key, access);
	if (unlikely(range == NULL))
		return NULL;
	*last = (struct soft_translation){range->iova, range->length, range->host, domain->pd, key};
	return last;
}

static __rte_always_inline bool
soft_translation_open(const struct soft_translation *region, uint64_t va, uint64_t length,
		      uint8_t **at)
{
	const uint64_t offset = va - region->iova;

	if (!soft_range_holds(region->length, offset, length))
		return false;
	*at = (uint8_t *)(region->host + offset);
	return true;
}

/**
 * Find a range, if `key` grants `access` to all of it and the processor may simply use it. If not,
 * the calls of core/memory.h decide.
 */
static __rte_always_inline bool
soft_translate(const struct soft_domain *domain, rte_be32_t key, uint64_t va, uint64_t length,
	       uint32_t access, uint8_t **at)
{
	const struct soft_translation *region = soft_translation_of(domain, key, access);

	return likely(region != NULL) && soft_translation_open(region, va, length, at);
}

/** The window whose keys differ from this one in the tag at most, or NULL. */
struct soft_mw *soft_window_find(const struct soft_tables *tables, uint32_t rkey);
bool soft_window_bind(struct soft_domain *domain, const struct wqe_bind_seg *seg);
/** @return Whether the key named a type 2 window that this QP may invalidate. */
bool soft_window_invalidate(const struct soft_domain *domain, uint32_t rkey);
/** The engine of the window's owner is claimed. */
void soft_window_unbind(struct soft_mw *mw);

#endif /* SOFT_CORE_KEY_H */
