/* SPDX-License-Identifier: BSD-3-Clause */

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>
#include <rte_rdma_watch_driver.h>

#include "keys.h"

#define WRITING \
	(RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_REMOTE_WRITE | RTE_RDMA_ACCESS_REMOTE_ATOMIC)
#define REMOTE \
	(RTE_RDMA_ACCESS_REMOTE_READ | RTE_RDMA_ACCESS_REMOTE_WRITE | RTE_RDMA_ACCESS_REMOTE_ATOMIC)

bool
soft_memory_persist(uint8_t *at, uint64_t length)
{
	void *start = RTE_PTR_ALIGN_FLOOR(at, (uintptr_t)getpagesize());

	return msync(start, RTE_PTR_DIFF(at, start) + length, MS_SYNC) == 0;
}

static uint8_t *
open_range(struct soft_qp *qp, const struct soft_mr *mr, const struct soft_key *key,
	   const struct rte_rdma_pd *pd, uint64_t va, uint64_t length, uint32_t access)
{
	uint8_t *at;

	if (key->pd != pd || (key->access & access) != access || !soft_key_covers(key, va, length))
		return NULL;
	at = (uint8_t *)(key->host + (va - key->iova));
	if (mr->key.access & SOFT_KEY_RESIDENT)
		return at;
	if (rte_rdma_watch_state(mr->watch) & RTE_RDMA_WATCH_MAY_FAULT)
		qp->guarded = true;
	return rte_rdma_watch_covers(mr->watch, at, length) ? at : NULL;
}

struct soft_mw *
soft_window_find(const struct soft_dev *dev, uint32_t rkey)
{
	for (struct soft_entry *entry = soft_table_chain(&dev->keys, rkey); entry != NULL;
	     entry = entry->next) {
		struct soft_key *key = container_of(entry, struct soft_key, entry);

		if ((entry->id ^ rkey) <= UINT8_MAX && !(key->access & SOFT_KEY_REGION))
			return container_of(key, struct soft_mw, key);
	}
	return NULL;
}

uint8_t *
soft_key_resolve_rare(struct soft_qp *qp, const struct rte_rdma_pd *pd, uint32_t key, uint64_t va,
		      uint64_t length, uint32_t access)
{
	const struct soft_dev *dev = qp->engine->dev;
	struct soft_mw *mw = soft_window_find(dev, key);
	const struct soft_key *region;
	uint8_t *at = NULL;

	if (mw == NULL) {
		region = SOFT_TABLE_GET(&dev->keys, key, struct soft_key);
		if (region == NULL)
			return NULL;
		return open_range(qp, container_of(region, const struct soft_mr, key), region, pd,
				  va, length, access);
	}
	rte_spinlock_lock(&mw->lock);
	if ((access & REMOTE) && mw->mr != NULL && mw->rkey == key &&
	    (mw->qp == NULL || mw->qp == qp))
		at = open_range(qp, mw->mr, &mw->view, pd, va, length, access);
	if (at != NULL)
		__atomic_store_n(&qp->engine->window, mw, __ATOMIC_RELEASE);
	rte_spinlock_unlock(&mw->lock);
	return at;
}

void
soft_window_unbind(struct soft_mw *mw)
{
	if (mw->mr != NULL)
		__atomic_sub_fetch(&mw->mr->windows, 1, __ATOMIC_RELAXED);
	if (mw->qp != NULL)
		LIST_REMOVE(mw, of_qp);
	mw->mr = NULL;
	mw->qp = NULL;
}

static uint32_t
rights_of(const struct wqe_bind_seg *seg)
{
	uint32_t rights = rte_be_to_cpu_32(seg->rights);

	return (rights & WQE_BIND_REMOTE_READ ? RTE_RDMA_ACCESS_REMOTE_READ : 0) |
	       (rights & WQE_BIND_REMOTE_WRITE ? RTE_RDMA_ACCESS_REMOTE_WRITE : 0) |
	       (rights & WQE_BIND_ATOMIC ? RTE_RDMA_ACCESS_REMOTE_ATOMIC : 0);
}

/* The region that a bind names, if it may carry that window. */
static struct soft_mr *
region_to_bind(const struct soft_qp *qp, const struct wqe_bind_seg *seg)
{
	struct soft_key *key = SOFT_TABLE_GET(&qp->engine->dev->keys, rte_be_to_cpu_32(seg->lkey),
					      struct soft_key);
	uint32_t needed = SOFT_KEY_REGION | RTE_RDMA_ACCESS_MW_BIND |
			  (rights_of(seg) & WRITING ? RTE_RDMA_ACCESS_LOCAL_WRITE : 0);

	if (key == NULL || key->pd != qp->pd || (key->access & needed) != needed ||
	    (key->access & RTE_RDMA_ACCESS_ZERO_BASED) ||
	    !soft_key_covers(key, rte_be_to_cpu_64(seg->addr), rte_be_to_cpu_64(seg->length)))
		return NULL;
	return container_of(key, struct soft_mr, key);
}

/* Whether another engine may be copying through the window, whose lock is held. */
static bool
is_in_use_elsewhere(const struct soft_engine *engine, const struct soft_mw *mw)
{
	for (uint16_t i = 0; i < engine->dev->nb_engines; i++)
		if (i != engine->index && __atomic_load_n(&soft_engine_at(engine->dev, i)->window,
							  __ATOMIC_ACQUIRE) == mw)
			return true;
	return false;
}

uint8_t
soft_window_bind(struct soft_qp *qp, const struct wqe_bind_seg *seg)
{
	uint32_t rkey = rte_be_to_cpu_32(seg->new_rkey);
	uint64_t va = rte_be_to_cpu_64(seg->addr), length = rte_be_to_cpu_64(seg->length);
	bool zero_based = seg->kind & RTE_BE32(WQE_BIND_ZERO_BASED);
	struct soft_mw *mw = soft_window_find(qp->engine->dev, rkey);
	struct soft_mr *mr = length == 0 ? NULL : region_to_bind(qp, seg);
	bool type_2, allowed;

	if (mw == NULL || mw->base.pd != qp->pd || (length != 0 && mr == NULL))
		return WQE_ERR_MW_BIND;
	type_2 = mw->base.type == RTE_RDMA_MW_TYPE_2;
	rte_spinlock_lock(&mw->lock);
	/* Type 1 is rebound, or unbound by a length of 0. Type 2 must be invalidated first. */
	allowed = type_2 ? mw->mr == NULL && mr != NULL : !zero_based;
	if (allowed && !type_2 && is_in_use_elsewhere(qp->engine, mw)) {
		/* The old key opens nothing from now on, so the wait ends with that pass. */
		mw->view.access = 0;
		rte_spinlock_unlock(&mw->lock);
		return SOFT_WINDOW_BUSY;
	}
	if (allowed) {
		soft_window_unbind(mw);
		mw->rkey = rkey;
		mw->mr = mr;
	}
	if (allowed && mr != NULL) {
		__atomic_add_fetch(&mr->windows, 1, __ATOMIC_RELAXED);
		mw->view = (struct soft_key){
			.pd = qp->pd,
			.iova = zero_based ? 0 : va,
			.length = length,
			.host = mr->key.host + (va - mr->key.iova),
			.access = rights_of(seg),
		};
	}
	if (allowed && type_2) {
		mw->qp = qp;
		LIST_INSERT_HEAD(&qp->windows, mw, of_qp);
	}
	rte_spinlock_unlock(&mw->lock);
	return allowed ? WQE_OK : WQE_ERR_MW_BIND;
}

bool
soft_window_invalidate(struct soft_qp *qp, uint32_t rkey)
{
	struct soft_mw *mw = soft_window_find(qp->engine->dev, rkey);
	bool allowed;

	if (mw == NULL || mw->base.type != RTE_RDMA_MW_TYPE_2 || mw->base.pd != qp->pd)
		return false;
	rte_spinlock_lock(&mw->lock);
	allowed = mw->rkey == rkey && (mw->qp == NULL || mw->qp == qp);
	if (allowed)
		soft_window_unbind(mw);
	rte_spinlock_unlock(&mw->lock);
	return allowed;
}
