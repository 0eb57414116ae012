/* SPDX-License-Identifier: BSD-3-Clause */

#include "rdma_mempool.h"

#include <errno.h>
#include <stdlib.h>
#include <rte_mbuf.h>

#include "rte_rdmadev_driver.h"

struct span_list {
	struct rdma_span *spans;
	size_t count;
};

static void
add_span(struct span_list *list, const void *addr, size_t length)
{
	list->spans[list->count++] = (struct rdma_span){(uintptr_t)addr, (uintptr_t)addr + length};
}

static void
add_chunk(struct rte_mempool *pool __rte_unused, void *list, struct rte_mempool_memhdr *chunk,
	  unsigned int index __rte_unused)
{
	add_span(list, chunk->addr, chunk->len);
}

static void
add_pinned_buffer(struct rte_mempool *pool, void *list, void *object,
		  unsigned int index __rte_unused)
{
	const struct rte_mbuf *mbuf = object;

	if (mbuf->pool == pool)
		add_span(list, mbuf->buf_addr, mbuf->buf_len);
}

/* Nothing marks a pool as one of mbufs, so each object is checked again before it is believed. */
static bool
may_have_pinned_buffers(struct rte_mempool *pool)
{
	return pool->private_data_size >= sizeof(struct rte_pktmbuf_pool_private) &&
	       pool->elt_size >= sizeof(struct rte_mbuf) &&
	       rte_pktmbuf_priv_flags(pool) == RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF;
}

static int
by_start(const void *a, const void *b)
{
	uintptr_t left = ((const struct rdma_span *)a)->start;
	uintptr_t right = ((const struct rdma_span *)b)->start;

	return (left > right) - (left < right);
}

static size_t
merge(struct rdma_span *spans, size_t count)
{
	size_t last = 0;

	qsort(spans, count, sizeof(*spans), by_start);
	for (size_t i = 1; i < count; i++) {
		if (spans[i].start > spans[last].end)
			spans[++last] = spans[i];
		else if (spans[i].end > spans[last].end)
			spans[last].end = spans[i].end;
	}
	return last + 1;
}

int
rdma_mempool_spans(struct rte_mempool *pool, struct rdma_span **spans)
{
	struct span_list list = {0};
	bool pinned = may_have_pinned_buffers(pool);

	if (pool->nb_mem_chunks == 0)
		return RTE_RDMA_REFUSE(EINVAL, "mempool %s has not been populated", pool->name);
	list.spans = calloc((size_t)pool->nb_mem_chunks + (pinned ? pool->populated_size : 0),
			    sizeof(*list.spans));
	if (list.spans == NULL)
		return RTE_RDMA_REFUSE(ENOMEM, "no memory to register mempool %s", pool->name);
	rte_mempool_mem_iter(pool, add_chunk, &list);
	if (pinned)
		rte_mempool_obj_iter(pool, add_pinned_buffer, &list);
	*spans = list.spans;
	return (int)merge(list.spans, list.count);
}
