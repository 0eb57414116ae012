/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_XSTATS_H
#define SOFT_OPS_XSTATS_H

/**
 * @file
 * Counters by device, engine, QP and shared set.
 */

#include "ops/device.h"

/** Move a QP to another shared counter set, or to none with -1. Its engine is claimed. */
void soft_counter_set_join(struct soft_qp *qp, int index);
/** A counter's sum over the engines. */
uint64_t soft_counter_total(struct soft_dev *dev, enum soft_counter counter);

int soft_op_xstats_get(struct rte_rdma_dev *rdma, const struct rte_rdma_xstats_scope *scope,
		       struct rte_rdma_xstat *xstats, unsigned int n);
int soft_op_xstats_reset(struct rte_rdma_dev *rdma);

#endif /* SOFT_OPS_XSTATS_H */
