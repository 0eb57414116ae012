/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_QP_H
#define SOFT_OPS_QP_H

/**
 * @file
 * A QP's creation, reset and destruction.
 */

#include "ops/device.h"

#define SOFT_CROSS_CHANNEL_OPCODES \
	(1u << RTE_RDMA_WR_CQ_WAIT | 1u << RTE_RDMA_WR_SEND_ENABLE | 1u << RTE_RDMA_WR_RECV_ENABLE)

/** Drop all work and state, as in RESET. Its engine is claimed. */
void soft_qp_reset(struct soft_qp *qp);

int soft_op_create_qp(struct rte_rdma_qp *qp);
int soft_op_check_send(struct rte_rdma_qp *qp, const struct rte_rdma_send_wr *wrs, uint16_t n);
int soft_op_destroy_qp(struct rte_rdma_qp *qp);

#endif /* SOFT_OPS_QP_H */
