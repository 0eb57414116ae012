/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_QP_NUMBER_H
#define SOFT_OPS_QP_NUMBER_H

/**
 * @file
 * QP numbers: the process's prefix, then random bits whose lowest six tell the engine.
 */

#include "ops/device.h"

/** Number a new QP, which is to run on this engine. */
int soft_qpn_take(struct soft_dev *dev, const struct rte_rdma_qp_init_attr *init, uint16_t engine,
		  uint32_t *qpn);
void soft_qpn_give_back(struct soft_dev *dev, const struct rte_rdma_qp_init_attr *init,
			uint32_t qpn);
void soft_qpn_ranges_free(struct soft_dev *dev);

int soft_op_reserve_qpn_range(struct rte_rdma_dev *rdma, uint8_t log2_count, uint32_t *base);
int soft_op_release_qpn_range(struct rte_rdma_dev *rdma, uint32_t base);

#endif /* SOFT_OPS_QP_NUMBER_H */
