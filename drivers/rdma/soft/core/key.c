/* SPDX-License-Identifier: BSD-3-Clause */

#include "core/key.h"

const struct soft_range *
soft_key_lookup(const struct soft_domain *domain, rte_be32_t key, uint32_t access)
{
	const struct soft_key *found =
		SOFT_TABLE_GET(domain->tables, SOFT_KEYS, rte_be_to_cpu_32(key), struct soft_key);

	if (unlikely(found == NULL || !__atomic_load_n(&found->is_direct, __ATOMIC_RELAXED) ||
		     found->pd != domain->pd || (found->range.access & access) != access))
		return NULL;
	return &found->range;
}

struct soft_mw *
soft_window_find(const struct soft_tables *tables, uint32_t rkey)
{
	struct soft_probe probe = soft_table_probe(tables, SOFT_KEYS, rkey);

	for (struct soft_entry *entry; (entry = soft_probe_next(&probe)) != NULL;) {
		struct soft_key *key = (struct soft_key *)entry;

		if ((entry->id ^ rkey) <= SOFT_KEY_TAG && key->is_window)
			return container_of(key, struct soft_mw, key);
	}
	return NULL;
}

/* The window's lock is held. */
static void
unbind(struct soft_mw *mw)
{
	if (mw->mr != NULL)
		__atomic_sub_fetch(&mw->mr->windows, 1, __ATOMIC_RELEASE);
	if (mw->owner != NULL)
		LIST_REMOVE(mw, of_owner);
	mw->mr = NULL;
	mw->owner = NULL;
}

void
soft_window_unbind(struct soft_mw *mw)
{
	rte_spinlock_lock(&mw->lock);
	unbind(mw);
	rte_spinlock_unlock(&mw->lock);
}

static uint32_t
rights_of(const struct wqe_bind_seg *seg)
{
	const uint32_t rights = rte_be_to_cpu_32(seg->rights);

	return (rights & WQE_BIND_REMOTE_READ ? RTE_RDMA_ACCESS_REMOTE_READ : 0) |
	       (rights & WQE_BIND_REMOTE_WRITE ? RTE_RDMA_ACCESS_REMOTE_WRITE : 0) |
	       (rights & WQE_BIND_ATOMIC ? RTE_RDMA_ACCESS_REMOTE_ATOMIC : 0);
}

/* Count one more window on the region that a bind names, if it may carry that one. */
static struct soft_mr *
take_region(const struct soft_domain *domain, const struct wqe_bind_seg *seg,
	    struct soft_range *range)
{
	struct soft_key *key = SOFT_TABLE_GET(domain->tables, SOFT_KEYS,
					      rte_be_to_cpu_32(seg->lkey), struct soft_key);
	const uint32_t needed =
		RTE_RDMA_ACCESS_MW_BIND |
		(range->access & ~RTE_RDMA_ACCESS_REMOTE_READ ? RTE_RDMA_ACCESS_LOCAL_WRITE : 0);
	struct soft_mr *mr;
	uint32_t windows;

	if (key == NULL || key->is_window || key->pd != domain->pd ||
	    (key->range.access & RTE_RDMA_ACCESS_ZERO_BASED))
		return NULL;
	range->host = (uintptr_t)soft_range_open(&key->range, rte_be_to_cpu_64(seg->addr),
						 range->length, needed);
	mr = container_of(key, struct soft_mr, key);
	windows = __atomic_load_n(&mr->windows, __ATOMIC_RELAXED);
	while (range->host != 0 && windows != SOFT_MR_CLOSED)
		if (__atomic_compare_exchange_n(&mr->windows, &windows, windows + 1, true,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return mr;
	return NULL;
}

bool
soft_window_bind(struct soft_domain *domain, const struct wqe_bind_seg *seg)
{
	const uint32_t rkey = rte_be_to_cpu_32(seg->new_rkey);
	const bool zero_based = seg->kind & RTE_BE32(WQE_BIND_ZERO_BASED);
	struct soft_range range = {zero_based ? 0 : rte_be_to_cpu_64(seg->addr),
				   rte_be_to_cpu_64(seg->length), 0, rights_of(seg)};
	struct soft_mw *mw = soft_window_find(domain->tables, rkey);
	struct soft_mr *mr = NULL;
	bool type_2, allowed;

	if (mw == NULL || mw->key.pd != domain->pd)
		return false;
	type_2 = mw->base.type == RTE_RDMA_MW_TYPE_2;
	rte_spinlock_lock(&mw->lock);
	/* Type 1 is rebound, or unbound by a length of 0. Type 2 must be invalidated first. */
	allowed = type_2 ? mw->mr == NULL && range.length != 0 : !zero_based;
	if (allowed && range.length != 0) {
		mr = take_region(domain, seg, &range);
		allowed = mr != NULL;
	}
	if (allowed) {
		unbind(mw);
		mw->rkey = rkey;
		mw->mr = mr;
		mw->key.range = range;
	}
	if (allowed && type_2) {
		mw->owner = domain;
		LIST_INSERT_HEAD(&domain->windows, mw, of_owner);
	}
	rte_spinlock_unlock(&mw->lock);
	return allowed;
}

bool
soft_window_invalidate(const struct soft_domain *domain, uint32_t rkey)
{
	struct soft_mw *mw = soft_window_find(domain->tables, rkey);
	bool allowed;

	if (mw == NULL || mw->base.type != RTE_RDMA_MW_TYPE_2 || mw->key.pd != domain->pd)
		return false;
	rte_spinlock_lock(&mw->lock);
	allowed = mw->rkey == rkey && (mw->owner == NULL || mw->owner == domain);
	if (allowed)
		unbind(mw);
	rte_spinlock_unlock(&mw->lock);
	return allowed;
}
