/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory that the mbuf verbs register for themselves. */

#include <errno.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_memory.h>
#include <rte_mempool.h>

#include "hca.h"

#define NO_HUGE_CHUNK ((uintptr_t)RTE_PGSIZE_2M)

struct hca_span {
	struct hca_span *next;
	struct ibv_mr *mr;
};

uint32_t hca_span_generation;

/* DPDK calls forget_memory() with its memory lock held, so no DPDK call is made under this. */
static pthread_mutex_t spans_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, hca_pd) pds_with_spans;

static struct hca_key
key_of(const struct hca_span *span)
{
	uintptr_t start = (uintptr_t)span->mr->addr;

	return (struct hca_key){start, start + span->mr->length, span->mr->lkey};
}

static void
drop_spans(struct hca_pd *pd, uintptr_t start, uintptr_t end)
{
	struct hca_span **link = &pd->spans;

	if (pd->spans == NULL)
		return;
	while (*link != NULL) {
		struct hca_span *span = *link;
		struct hca_key key = key_of(span);

		if (key.start >= end || key.end <= start) {
			link = &span->next;
			continue;
		}
		*link = span->next;
		__atomic_fetch_add(&hca_span_generation, 1, __ATOMIC_RELEASE);
		ibv_dereg_mr(span->mr);
		free(span);
	}
	if (pd->spans == NULL)
		LIST_REMOVE(pd, span_link);
}

/* A registration pins the old pages, so it would send stale bytes once the address is reused. */
static void
forget_memory(enum rte_mem_event event, const void *address, size_t length, void *arg __rte_unused)
{
	struct hca_pd *next;

	if (event != RTE_MEM_EVENT_FREE)
		return;
	pthread_mutex_lock(&spans_lock);
	for (struct hca_pd *pd = LIST_FIRST(&pds_with_spans); pd != NULL; pd = next) {
		next = LIST_NEXT(pd, span_link);
		drop_spans(pd, (uintptr_t)address, (uintptr_t)address + length);
	}
	pthread_mutex_unlock(&spans_lock);
}

static void
watch_memory(void)
{
	/* This fails only with legacy memory, where DPDK never gives its own pages back. */
	rte_mem_event_callback_register("rdma_hca", forget_memory, NULL);
}

/* Only the very same range: a wider one may go, with pages that are not ours, while in use. */
static bool
look_up(struct hca_pd *pd, uintptr_t start, uintptr_t end, struct hca_key *key)
{
	const struct hca_span *span;

	pthread_mutex_lock(&spans_lock);
	for (span = pd->spans; span != NULL; span = span->next) {
		*key = key_of(span);
		if (start == key->start && end == key->end)
			break;
	}
	pthread_mutex_unlock(&spans_lock);
	return span != NULL;
}

static int
refuse_unknown(struct hca_pd *pd, uintptr_t address)
{
	return RTE_RDMA_REFUSE(EINVAL,
			       "%s: the mbuf data at %p is not DPDK memory; see "
			       "rte_extmem_register()",
			       hca_dev_of(&pd->base.obj)->base.info.name, (void *)address);
}

static int
get_span(struct hca_pd *pd, uintptr_t start, uintptr_t end, struct hca_key *key)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct hca_dev *dev = hca_dev_of(&pd->base.obj);
	struct hca_span *span;

	if (rte_mem_virt2memseg_list((void *)start) == NULL)
		return refuse_unknown(pd, start);
	pthread_once(&once, watch_memory);
	hca_whole_segments(&start, &end);
	if (look_up(pd, start, end, key))
		return 0;
	span = malloc(sizeof(*span));
	if (span == NULL)
		return hca_fail(dev, "register a mempool", ENOMEM);
	span->mr = ibv_reg_mr(pd->ibv, (void *)start, end - start, IBV_ACCESS_LOCAL_WRITE);
	if (span->mr == NULL) {
		free(span);
		return hca_fail(dev, "register a mempool", -1);
	}
	hca_warn_of_far_buffer(dev, (void *)start);
	*key = key_of(span);
	pthread_mutex_lock(&spans_lock);
	if (pd->spans == NULL)
		LIST_INSERT_HEAD(&pds_with_spans, pd, span_link);
	span->next = pd->spans;
	pd->spans = span;
	pthread_mutex_unlock(&spans_lock);
	return 0;
}

/* A pool is listed page by page where pages are not contiguous for a NIC; to us they are. */
static const struct rte_mempool_memhdr *
next_run(const struct rte_mempool_memhdr *chunk, uintptr_t *start, uintptr_t *end)
{
	*start = (uintptr_t)chunk->addr;
	*end = *start + chunk->len;
	hca_whole_segments(start, end);
	while ((chunk = STAILQ_NEXT(chunk, next)) != NULL) {
		uintptr_t from = (uintptr_t)chunk->addr, to = from + chunk->len;

		hca_whole_segments(&from, &to);
		if (from > *end || to < *start)
			break;
		*start = RTE_MIN(*start, from);
		*end = RTE_MAX(*end, to);
	}
	return chunk;
}

int
hca_span_add_pool(struct hca_pd *pd, struct rte_mempool *pool)
{
	const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);
	int result = 0;

	while (chunk != NULL && result == 0) {
		uintptr_t start, end;
		struct hca_key key;

		chunk = next_run(chunk, &start, &end);
		result = get_span(pd, start, end, &key);
	}
	return result;
}

/* A buffer from DPDK's heap, or the copy of a message. */
static int
get_heap_span(struct hca_pd *pd, const struct rte_memseg_list *area, uintptr_t start, uintptr_t end,
	      struct hca_key *key)
{
	uintptr_t base = (uintptr_t)area->base_va;
	int result;

	/* Small pages would each cost a region. This area is all mapped and is never given back. */
	if (!rte_eal_has_hugepages()) {
		size_t to = RTE_MIN(RTE_ALIGN_CEIL(end - base, NO_HUGE_CHUNK), area->len);

		return get_span(pd, base + RTE_ALIGN_FLOOR(start - base, NO_HUGE_CHUNK),
				RTE_MAX(base + to, end), key);
	}
	result = get_span(pd, start, end, key);
	/* The region goes with any of its pages, so its key must not serve a buffer in fewer. */
	if (result == 0 && key->end - key->start > area->page_sz)
		key->end = key->start;
	return result;
}

int
hca_span_find(struct hca_pd *pd, struct rte_mempool *pool, uintptr_t address, size_t length,
	      struct hca_key *key)
{
	const struct rte_mempool_memhdr *chunk = STAILQ_FIRST(&pool->mem_list);
	const struct rte_memseg_list *area;

	while (chunk != NULL) {
		uintptr_t start, end;

		chunk = next_run(chunk, &start, &end);
		if (address >= start && address + length <= end)
			return get_span(pd, start, end, key);
	}
	/* An external buffer. An area that the application added comes and goes as a whole. */
	area = rte_mem_virt2memseg_list((void *)address);
	if (area == NULL)
		return refuse_unknown(pd, address);
	if (area->external)
		return get_span(pd, (uintptr_t)area->base_va,
				RTE_MAX((uintptr_t)area->base_va + area->len, address + length),
				key);
	return get_heap_span(pd, area, address, address + length, key);
}

void
hca_span_free_all(struct hca_pd *pd)
{
	pthread_mutex_lock(&spans_lock);
	drop_spans(pd, 0, UINTPTR_MAX);
	pthread_mutex_unlock(&spans_lock);
}
