/* SPDX-License-Identifier: BSD-3-Clause */

/* The watched ranges of the process, and which of their pages are gone. */

#include "rdma_watch.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <rte_common.h>
#include <rte_memory.h>

#include "rdma_hook.h"
#include "rdma_mapping.h"
#include "rdma_unmap.h"
#include "rte_rdma_watch_driver.h"

#define WORD_BITS 64
#define WRITER (UINT32_C(1) << 31)

struct rte_rdma_watch {
	uint32_t state;	      /* Atomic. */
	bool guards_in_use;   /* Atomic: the driver has acted on MAY_FAULT. */
	bool is_all_shared;   /* No page of it belongs to a private mapping. */
	uintptr_t first, end; /* Page numbers. */
	rte_rdma_watch_cb_t changed;
	void *arg;
	/* A treap by `first`, in which each node knows the highest `end` at or below it. */
	struct rte_rdma_watch *child[2];
	uintptr_t reach;
	uint64_t gone[]; /* Atomic: a bit for each page. */
};

static struct {
	struct rte_rdma_watch *root;
	uint32_t lock; /* Atomic: WRITER, and a count of readers, which may nest. */
	long owner;    /* Atomic. A forked child's copy describes its parent's regions. */
	unsigned int page_shift;
} watches;

static RDMA_IN_HOOK long
simple_call(long number)
{
	return rdma_hook_bypass(number, 0, 0, 0, 0, 0, 0);
}

static RDMA_IN_HOOK void
nap(void)
{
	static const struct timespec moment = {.tv_nsec = 1000};

	rdma_hook_bypass(SYS_nanosleep, (long)&moment, 0, 0, 0, 0, 0);
}

/* A handler of this thread's that unmapped something would wait for ever, so signals wait. */
static uint64_t
lock_to_write(void)
{
	uint64_t all = UINT64_MAX, before;

	rdma_hook_bypass(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&before, sizeof(all), 0,
			 0);
	while (!__sync_bool_compare_and_swap(&watches.lock, 0, WRITER))
		nap();
	return before;
}

static void
unlock_from_writing(uint64_t signals)
{
	__atomic_sub_fetch(&watches.lock, WRITER, __ATOMIC_RELEASE);
	rdma_hook_bypass(SYS_rt_sigprocmask, SIG_SETMASK, (long)&signals, 0, sizeof(signals), 0, 0);
}

static uint64_t
priority_of(const struct rte_rdma_watch *watch)
{
	uint64_t mixed = (uintptr_t)watch * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15);
}

static bool
comes_after(const struct rte_rdma_watch *a, const struct rte_rdma_watch *b)
{
	return a->first != b->first ? a->first > b->first : (uintptr_t)a > (uintptr_t)b;
}

static struct rte_rdma_watch *
with_child(struct rte_rdma_watch *node, bool side, struct rte_rdma_watch *child)
{
	node->child[side] = child;
	node->reach = node->end;
	for (int i = 0; i < 2; i++)
		if (node->child[i] != NULL && node->child[i]->reach > node->reach)
			node->reach = node->child[i]->reach;
	return node;
}

static struct rte_rdma_watch *
inserted(struct rte_rdma_watch *tree, struct rte_rdma_watch *watch)
{
	struct rte_rdma_watch *below;
	bool side;

	if (tree == NULL)
		return with_child(watch, false, NULL);
	side = comes_after(watch, tree);
	below = inserted(tree->child[side], watch);
	if (priority_of(below) <= priority_of(tree))
		return with_child(tree, side, below);
	return with_child(below, !side, with_child(tree, side, below->child[!side]));
}

static struct rte_rdma_watch *
joined(struct rte_rdma_watch *low, struct rte_rdma_watch *high)
{
	if (low == NULL || high == NULL)
		return low != NULL ? low : high;
	if (priority_of(low) > priority_of(high))
		return with_child(low, true, joined(low->child[true], high));
	return with_child(high, false, joined(low, high->child[false]));
}

static struct rte_rdma_watch *
removed(struct rte_rdma_watch *tree, const struct rte_rdma_watch *watch)
{
	bool side;

	if (tree == NULL)
		return NULL;
	if (tree == watch)
		return joined(tree->child[false], tree->child[true]);
	side = comes_after(watch, tree);
	return with_child(tree, side, removed(tree->child[side], watch));
}

/* The bits from `bit` to the end of its word, or to `end`. */
static RDMA_IN_HOOK uint64_t
bits_from(size_t bit, size_t end)
{
	size_t left = end - bit;

	return (left < WORD_BITS ? (UINT64_C(1) << left) - 1 : UINT64_MAX) << bit % WORD_BITS;
}

/* @return Whether any of the pages was still there. */
static RDMA_IN_HOOK bool
mark_gone(struct rte_rdma_watch *watch, uintptr_t first, uintptr_t end)
{
	size_t last = (end < watch->end ? end : watch->end) - watch->first;
	bool any = false;

	for (size_t bit = first > watch->first ? first - watch->first : 0; bit < last;
	     bit = (bit | (WORD_BITS - 1)) + 1) {
		uint64_t bits = bits_from(bit, last);

		if (~__atomic_fetch_or(&watch->gone[bit / WORD_BITS], bits, __ATOMIC_SEQ_CST) &
		    bits)
			any = true;
	}
	return any;
}

static RDMA_IN_HOOK void
tell(struct rte_rdma_watch *watch, uintptr_t first, uintptr_t end, enum rdma_page_change change)
{
	if (change == RDMA_PAGES_LOSE_RIGHTS) {
		if (__atomic_load_n(&watch->guards_in_use, __ATOMIC_ACQUIRE))
			return;
		__atomic_or_fetch(&watch->state, RTE_RDMA_WATCH_MAY_FAULT, __ATOMIC_SEQ_CST);
		watch->changed(watch->arg);
		__atomic_store_n(&watch->guards_in_use, true, __ATOMIC_RELEASE);
	} else if ((change == RDMA_PAGES_GO || !watch->is_all_shared) &&
		   mark_gone(watch, first, end)) {
		__atomic_or_fetch(&watch->state, RTE_RDMA_WATCH_HOLES, __ATOMIC_SEQ_CST);
		watch->changed(watch->arg);
	}
}

static RDMA_IN_HOOK void
tell_tree(struct rte_rdma_watch *tree, uintptr_t first, uintptr_t end, enum rdma_page_change change)
{
	for (; tree != NULL && tree->reach > first; tree = tree->child[true]) {
		tell_tree(tree->child[false], first, end, change);
		if (tree->first >= end)
			break;
		if (tree->end > first)
			tell(tree, first, end, change);
	}
}

RDMA_IN_HOOK bool
rdma_watch_is_in_use(void)
{
	return __atomic_load_n(&watches.owner, __ATOMIC_ACQUIRE) == simple_call(SYS_getpid);
}

RDMA_IN_HOOK void
rdma_watch_announce(uintptr_t start, size_t length, enum rdma_page_change change)
{
	uintptr_t last = start + length - 1;

	if (length == 0 || last < start || !rdma_watch_is_in_use())
		return;
	__atomic_add_fetch(&watches.lock, 1, __ATOMIC_ACQUIRE);
	while (__atomic_load_n(&watches.lock, __ATOMIC_ACQUIRE) & WRITER)
		nap();
	tell_tree(watches.root, start >> watches.page_shift, (last >> watches.page_shift) + 1,
		  change);
	__atomic_sub_fetch(&watches.lock, 1, __ATOMIC_RELEASE);
}

RDMA_IN_HOOK void
rdma_watch_forget_all(void)
{
	if (rdma_watch_is_in_use())
		__atomic_store_n(&watches.owner, 0, __ATOMIC_RELAXED);
}

static void
claim_for_this_process(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	long self = simple_call(SYS_getpid);

	if (__atomic_load_n(&watches.owner, __ATOMIC_ACQUIRE) == self)
		return;
	pthread_mutex_lock(&lock);
	if (watches.owner != self) {
		watches.root = NULL;
		watches.lock = 0;
		watches.page_shift = __builtin_ctz(getpagesize());
		__atomic_store_n(&watches.owner, self, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&lock);
}

static bool
belongs_to_eal(const void *addr, size_t length)
{
	const struct rte_memseg_list *list = rte_mem_virt2memseg_list(addr);

	return list != NULL && !list->external &&
	       length <= list->len - RTE_PTR_DIFF(addr, list->base_va);
}

/* Make sure that we hear of changes, and find out whether faults can come unannounced. */
static void
prepare(struct rte_rdma_watch *watch, const void *addr, size_t length)
{
	struct rdma_backing backing;
	bool hears_all;

	if (belongs_to_eal(addr, length)) {
		watch->is_all_shared = true;
		rdma_unmap_follow_eal();
		return;
	}
	hears_all = rdma_unmap_follow_program();
	backing = rdma_mapping_backing((uintptr_t)addr, (uintptr_t)addr + length);
	watch->is_all_shared = !backing.is_private;
	/* Any process may truncate a file. */
	if (!hears_all || backing.has_file)
		watch->state = RTE_RDMA_WATCH_MAY_FAULT;
}

struct rte_rdma_watch *
rte_rdma_watch_create(const void *addr, size_t length, bool on_demand, rte_rdma_watch_cb_t changed,
		      void *arg)
{
	uintptr_t first = 0, end = 0;
	struct rte_rdma_watch *watch;
	uint64_t signals;

	claim_for_this_process();
	if (length != 0 && !on_demand) {
		first = (uintptr_t)addr >> watches.page_shift;
		end = (((uintptr_t)addr + length - 1) >> watches.page_shift) + 1;
	}
	watch = calloc(1, sizeof(*watch) + ((end - first) / WORD_BITS + 1) * sizeof(uint64_t));
	if (watch == NULL)
		return NULL;
	watch->first = first;
	watch->end = end;
	watch->changed = changed;
	watch->arg = arg;
	if (on_demand) {
		rdma_unmap_follow_program();
		watch->state = RTE_RDMA_WATCH_MAY_FAULT;
	} else if (length != 0) {
		prepare(watch, addr, length);
	}
	watch->guards_in_use = watch->state != 0;
	signals = lock_to_write();
	watches.root = inserted(watches.root, watch);
	unlock_from_writing(signals);
	return watch;
}

void
rte_rdma_watch_free(struct rte_rdma_watch *watch)
{
	uint64_t signals;

	if (watch == NULL)
		return;
	claim_for_this_process();
	signals = lock_to_write();
	watches.root = removed(watches.root, watch);
	unlock_from_writing(signals);
	free(watch);
}

uint32_t
rte_rdma_watch_state(const struct rte_rdma_watch *watch)
{
	return __atomic_load_n(&watch->state, __ATOMIC_ACQUIRE);
}

bool
rte_rdma_watch_covers(const struct rte_rdma_watch *watch, const void *addr, size_t length)
{
	size_t bit = ((uintptr_t)addr >> watches.page_shift) - watch->first;
	size_t end = (((uintptr_t)addr + length - 1) >> watches.page_shift) + 1 - watch->first;

	if (length == 0 || !(rte_rdma_watch_state(watch) & RTE_RDMA_WATCH_HOLES))
		return true;
	for (; bit < end; bit = (bit | (WORD_BITS - 1)) + 1)
		if (__atomic_load_n(&watch->gone[bit / WORD_BITS], __ATOMIC_RELAXED) &
		    bits_from(bit, end))
			return false;
	return true;
}
