/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef KEYS_H
#define KEYS_H

/**
 * @file
 * From a key and a range to memory. Every byte that the device touches is found here first.
 */

#include "soft_objects.h"

/** Windows, regions with holes, every refusal, and memory that may fault, which sets `guarded`. */
uint8_t *soft_key_resolve_rare(struct soft_qp *qp, const struct rte_rdma_pd *pd, uint32_t key,
			       uint64_t va, uint64_t length, uint32_t access);

static inline bool
soft_key_covers(const struct soft_key *key, uint64_t va, uint64_t length)
{
	return va - key->iova <= key->length && length <= key->length - (va - key->iova);
}

/** The plain region that `key` opens for `access`; NULL for any other key, good or bad. */
static __rte_always_inline const struct soft_key *
soft_key_of_region(const struct soft_dev *dev, const struct rte_rdma_pd *pd, uint32_t key,
		   uint32_t access)
{
	const struct soft_key *found = SOFT_TABLE_GET(&dev->keys, key, struct soft_key);
	uint32_t needed = access | SOFT_KEY_REGION | SOFT_KEY_RESIDENT;

	return likely(found != NULL && found->pd == pd && (found->access & needed) == needed) ?
		       found :
		       NULL;
}

/** The address of a range if `key` is a plain region's and grants `access` to it; else NULL. */
static __rte_always_inline uint8_t *
soft_region_resolve(const struct soft_qp *qp, const struct rte_rdma_pd *pd, uint32_t key,
		    uint64_t va, uint64_t length, uint32_t access)
{
	const struct soft_key *region = soft_key_of_region(qp->engine->dev, pd, key, access);

	return likely(region != NULL && soft_key_covers(region, va, length)) ?
		       (uint8_t *)(region->host + (va - region->iova)) :
		       NULL;
}

/** The address of a range that is not empty, or NULL unless `key` grants `access` to all of it. */
static __rte_always_inline uint8_t *
soft_key_resolve(struct soft_qp *qp, const struct rte_rdma_pd *pd, uint32_t key, uint64_t va,
		 uint64_t length, uint32_t access)
{
	uint8_t *at = soft_region_resolve(qp, pd, key, va, length, access);

	return likely(at != NULL) ? at : soft_key_resolve_rare(qp, pd, key, va, length, access);
}

static __rte_always_inline uint8_t *
soft_seg_resolve(struct soft_qp *qp, const struct rte_rdma_pd *pd, const struct wqe_data_seg *seg,
		 uint32_t offset, uint32_t length, uint32_t access)
{
	return soft_key_resolve(qp, pd, rte_be_to_cpu_32(seg->lkey),
				rte_be_to_cpu_64(seg->addr) + offset, length, access);
}

/** The window whose keys differ from this one in the low byte at most, or NULL. */
struct soft_mw *soft_window_find(const struct soft_dev *dev, uint32_t rkey);
#define SOFT_WINDOW_BUSY 0xff
/** @return An enum wqe_syndrome, or SOFT_WINDOW_BUSY if the bind must be tried again. */
uint8_t soft_window_bind(struct soft_qp *qp, const struct wqe_bind_seg *seg);
/** @return Whether the key named a type 2 window that this QP may invalidate. */
bool soft_window_invalidate(struct soft_qp *qp, uint32_t rkey);
/** The caller holds the window's lock, or has claimed every engine. */
void soft_window_unbind(struct soft_mw *mw);
/** Make a range of a file mapping durable. */
bool soft_memory_persist(uint8_t *at, uint64_t length);

#endif /* KEYS_H */
