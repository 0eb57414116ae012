/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_MEMPOOL_H
#define RDMA_MEMPOOL_H

#include "rte_rdma_types.h"

struct rdma_span {
	uintptr_t start;
	uintptr_t end;
};

/*
 * Where a pool's objects and their pinned buffers lie, as the fewest spans, by address.
 * Returns their number or -errno; the caller frees `*spans`.
 */
int rdma_mempool_spans(struct rte_mempool *pool, struct rdma_span **spans);

#endif /* RDMA_MEMPOOL_H */
