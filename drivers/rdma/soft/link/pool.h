/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_POOL_H
#define SOFT_LINK_POOL_H

/**
 * @file
 * A device's mempool.
 */

#include "core/args.h"

/**
 * Find the pool that `pool=` names, or make one.
 * @param kept How many mbufs the link may keep.
 * @param room What each must hold after its headroom.
 * @param paged It must be one block, in which no mbuf crosses a page.
 */
int soft_pool_open(const struct soft_args *args, uint32_t kept, uint32_t room, bool paged, int node,
		   struct rte_mempool **pool);
/** Free the pool, at once or when the mbufs that a port or the application still has are back. */
void soft_pool_retire(struct rte_mempool *pool);

#endif /* SOFT_LINK_POOL_H */
