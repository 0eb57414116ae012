/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_MEMORY_H
#define SOFT_OPS_MEMORY_H

/**
 * @file
 * Regions and windows.
 */

#include "ops/device.h"

int soft_op_reg_mr(struct rte_rdma_mr *mr);
int soft_op_rereg_mr(struct rte_rdma_mr *mr, uint32_t mask, struct rte_rdma_pd *pd,
		     struct rte_rdma_mr_attr *attr);
int soft_op_dereg_mr(struct rte_rdma_mr *mr);
int soft_op_alloc_mw(struct rte_rdma_mw *mw);
int soft_op_dealloc_mw(struct rte_rdma_mw *mw);

#endif /* SOFT_OPS_MEMORY_H */
