/* SPDX-License-Identifier: BSD-3-Clause */

/* Regions and windows. Claiming every engine to change a key is what makes the change final. */

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <rte_rdma_watch_driver.h>

#include "transport/keys.h"
#include "verbs.h"

/* How many naps an unmapping thread spends on the engines: some seconds. */
#define PATIENCE 50000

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

/*
 * The caller may hold the engine itself, or a lock of malloc()'s that its holder wants. Either way
 * the holder is not copying, so giving up in the end is safe.
 */
static bool
claim_patiently(struct soft_engine *engine, unsigned int *naps)
{
	static const struct timespec moment = {.tv_nsec = 20000};
	bool claimed;

	__atomic_add_fetch(&engine->control_waiting, 1, __ATOMIC_RELAXED);
	/* nanosleep() would be a cancellation point inside munmap(). */
	while (!(claimed = soft_engine_try_claim(engine)) && (*naps)++ < PATIENCE)
		syscall(SYS_nanosleep, &moment, NULL);
	__atomic_sub_fetch(&engine->control_waiting, 1, __ATOMIC_RELAXED);
	return claimed;
}

/* Passes that begin after this leave the common path for the region, and ask its watch. */
static void
memory_changes(void *arg)
{
	struct soft_mr *mr = arg;
	struct soft_dev *dev = soft_dev_of(mr->base.obj.dev);
	bool claimed[RTE_RDMA_MAX_ENGINES];
	unsigned int naps = 0;

	for (uint16_t i = 0; i < dev->nb_engines; i++)
		claimed[i] = claim_patiently(soft_engine_at(dev, i), &naps);
	__atomic_and_fetch(&mr->key.access, ~SOFT_KEY_RESIDENT, __ATOMIC_SEQ_CST);
	for (uint16_t i = 0; i < dev->nb_engines; i++)
		if (claimed[i])
			soft_engine_let_go(soft_engine_at(dev, i));
}

static int
watch_memory(struct soft_mr *mr, const struct rte_rdma_mr_attr *attr, struct rte_rdma_watch **watch)
{
	*watch =
		rte_rdma_watch_create(attr->addr, attr->length,
				      attr->access & RTE_RDMA_ACCESS_ON_DEMAND, memory_changes, mr);
	return *watch != NULL ? 0 : RTE_RDMA_REFUSE(ENOMEM, "no memory to watch a region");
}

/* With the engines claimed. */
static void
describe(struct soft_mr *mr, const struct rte_rdma_pd *pd, struct rte_rdma_mr_attr *attr)
{
	struct soft_key *key = &mr->key;

	key->pd = pd;
	key->iova = attr->access & RTE_RDMA_ACCESS_ZERO_BASED ? 0 : attr->iova;
	key->length = attr->length;
	key->host = (uintptr_t)attr->addr;
	key->access = attr->access | SOFT_KEY_REGION |
		      (rte_rdma_watch_state(mr->watch) == 0 ? SOFT_KEY_RESIDENT : 0);
	attr->lkey = key->entry.id;
	attr->rkey = key->entry.id;
}

int
soft_op_reg_mr(struct rte_rdma_mr *base)
{
	struct soft_mr *mr = (struct soft_mr *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	bool chosen = base->attr.flags & RTE_RDMA_MR_RKEY;
	int error = chosen ? check_chosen_key(dev, base->attr.rkey) : 0;

	if (error == 0)
		error = watch_memory(mr, &base->attr, &mr->watch);
	if (error != 0)
		return error;
	mr->key.entry.id = chosen ? base->attr.rkey : new_key(dev);
	soft_dev_claim(dev);
	describe(mr, base->pd, &base->attr);
	soft_table_add(&dev->keys, &mr->key.entry);
	soft_dev_release(dev);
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
soft_op_rereg_mr(struct rte_rdma_mr *base, uint32_t mask, struct rte_rdma_pd *pd,
		 struct rte_rdma_mr_attr *attr)
{
	struct soft_mr *mr = (struct soft_mr *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	/* New rights alone do not bring back the pages that have gone. */
	bool new_pages = (mask & RTE_RDMA_REREG_TRANSLATION) ||
			 ((attr->access ^ base->attr.access) & RTE_RDMA_ACCESS_ON_DEMAND);
	struct rte_rdma_watch *spare = NULL;
	int error = new_pages ? watch_memory(mr, attr, &spare) : 0;

	if (error != 0)
		return error;
	soft_dev_claim(dev);
	error = refuse_if_bound(mr);
	if (error == 0 && new_pages)
		RTE_SWAP(mr->watch, spare);
	if (error == 0)
		describe(mr, pd, attr);
	soft_dev_release(dev);
	rte_rdma_watch_free(spare);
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
	if (error == 0)
		rte_rdma_watch_free(mr->watch);
	return error;
}

int
soft_op_alloc_mw(struct rte_rdma_mw *base)
{
	struct soft_mw *mw = (struct soft_mw *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	rte_spinlock_init(&mw->lock);
	base->rkey = mw->rkey = mw->key.entry.id = new_key(dev);
	soft_dev_claim(dev);
	soft_table_add(&dev->keys, &mw->key.entry);
	soft_dev_release(dev);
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
