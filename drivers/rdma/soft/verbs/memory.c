/* SPDX-License-Identifier: BSD-3-Clause */

/* Regions and windows. Claiming every engine to change a key is what makes the change final. */

#include <errno.h>

#include "transport/keys.h"
#include "verbs.h"

/* The low byte of a key is a tag, which a window's binds vary. */
static bool
index_is_taken(const struct soft_dev *dev, uint32_t key)
{
	for (const struct soft_entry *entry = soft_table_chain(&dev->keys, key); entry != NULL;
	     entry = entry->next)
		if ((entry->id ^ key) <= UINT8_MAX)
			return true;
	return key <= (WQE_LKEY_END | UINT8_MAX);
}

static uint32_t
new_key(const struct soft_dev *dev)
{
	uint32_t key;

	do
		key = rte_rdma_dev_random(dev->base.dev_id);
	while (index_is_taken(dev, key));
	return key;
}

static int
check_chosen_key(const struct soft_dev *dev, uint32_t key)
{
	if (key >= WQE_LKEY_END && key <= WQE_LKEY_MBUF + 1)
		return RTE_RDMA_REFUSE(EINVAL,
				       "rkey %#x is reserved; any outside %#x to %#x is accepted",
				       key, WQE_LKEY_END, WQE_LKEY_MBUF + 1);
	if (soft_table_find(&dev->keys, key) != NULL || soft_window_find(dev, key) != NULL)
		return RTE_RDMA_REFUSE(EEXIST, "rkey %#x is taken", key);
	return 0;
}

static void
describe(struct soft_key *key, const struct rte_rdma_pd *pd, struct rte_rdma_mr_attr *attr)
{
	key->pd = pd;
	key->iova = attr->access & RTE_RDMA_ACCESS_ZERO_BASED ? 0 : attr->iova;
	key->length = attr->length;
	key->host = (uintptr_t)attr->addr;
	key->access = attr->access | SOFT_KEY_REGION |
		      (attr->access & RTE_RDMA_ACCESS_ON_DEMAND ? 0 : SOFT_KEY_RESIDENT);
	attr->lkey = key->entry.id;
	attr->rkey = key->entry.id;
}

static void
publish(struct soft_dev *dev, struct soft_key *key)
{
	soft_dev_claim(dev);
	soft_table_add(&dev->keys, &key->entry);
	soft_dev_release(dev);
}

int
soft_op_reg_mr(struct rte_rdma_mr *base)
{
	struct soft_mr *mr = (struct soft_mr *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	bool chosen = base->attr.flags & RTE_RDMA_MR_RKEY;
	int error = chosen ? check_chosen_key(dev, base->attr.rkey) : 0;

	if (error != 0)
		return error;
	mr->key.entry.id = chosen ? base->attr.rkey : new_key(dev);
	describe(&mr->key, base->pd, &base->attr);
	publish(dev, &mr->key);
	return 0;
}

static int
refuse_if_bound(const struct soft_mr *mr)
{
	if (mr->windows == 0)
		return 0;
	return RTE_RDMA_REFUSE(EBUSY, "region %#x has %u windows bound to it", mr->key.entry.id,
			       mr->windows);
}

int
soft_op_rereg_mr(struct rte_rdma_mr *base, uint32_t mask __rte_unused, struct rte_rdma_pd *pd,
		 struct rte_rdma_mr_attr *attr)
{
	struct soft_mr *mr = (struct soft_mr *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	int error;

	soft_dev_claim(dev);
	error = refuse_if_bound(mr);
	if (error == 0)
		describe(&mr->key, pd, attr);
	soft_dev_release(dev);
	return error;
}

int
soft_op_dereg_mr(struct rte_rdma_mr *base)
{
	struct soft_mr *mr = (struct soft_mr *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	int error;

	soft_dev_claim(dev);
	error = refuse_if_bound(mr);
	if (error == 0)
		soft_table_remove(&dev->keys, &mr->key.entry);
	soft_dev_release(dev);
	return error;
}

int
soft_op_alloc_mw(struct rte_rdma_mw *base)
{
	struct soft_mw *mw = (struct soft_mw *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	rte_spinlock_init(&mw->lock);
	base->rkey = mw->rkey = mw->key.entry.id = new_key(dev);
	publish(dev, &mw->key);
	return 0;
}

int
soft_op_dealloc_mw(struct rte_rdma_mw *base)
{
	struct soft_mw *mw = (struct soft_mw *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	soft_dev_claim(dev);
	soft_window_unbind(mw);
	soft_table_remove(&dev->keys, &mw->key.entry);
	soft_dev_release(dev);
	return 0;
}
