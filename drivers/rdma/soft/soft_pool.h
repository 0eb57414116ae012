/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_POOL_H
#define SOFT_POOL_H

/**
 * @file
 * A device's mempool.
 */

#include "soft.h"

/** Make `dev->pool`, or find the application's, for the link that is open. */
int soft_pool_create(struct soft_dev *dev);
/** Free the pool, at once or when the mbufs that a port or the application still has are back. */
void soft_pool_retire(struct rte_mempool *pool);

#endif /* SOFT_POOL_H */
