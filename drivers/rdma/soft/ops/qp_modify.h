/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_QP_MODIFY_H
#define SOFT_OPS_QP_MODIFY_H

/**
 * @file
 * Applying a modify that the library has checked, and the query.
 */

#include "ops/device.h"

int soft_op_modify_qp(struct rte_rdma_qp *qp, const struct rte_rdma_qp_change *change);
int soft_op_query_qp(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr *attr);

#endif /* SOFT_OPS_QP_MODIFY_H */
