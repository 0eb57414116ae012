/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_XSTATS_H
#define RDMA_XSTATS_H

#include "rte_rdmadev_driver.h"

/* All counters of a scope: their number or -errno. The caller frees `*xstats` either way. */
int rdma_xstats_collect(struct rte_rdma_dev *dev, const struct rte_rdma_xstats_scope *scope,
			struct rte_rdma_xstat **xstats);

#endif /* RDMA_XSTATS_H */
