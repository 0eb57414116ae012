/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_FLOW_H
#define SOFT_OPS_FLOW_H

/**
 * @file
 * Steering rules and RSS contexts.
 */

#include "ops/device.h"

int soft_op_create_flow(struct rte_rdma_flow *flow);
int soft_op_destroy_flow(struct rte_rdma_flow *flow);
int soft_op_set_rss(struct rte_rdma_qp *qp, const struct rte_rdma_rss_plan *plan);

#endif /* SOFT_OPS_FLOW_H */
