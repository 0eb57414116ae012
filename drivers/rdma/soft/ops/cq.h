/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_CQ_H
#define SOFT_OPS_CQ_H

/**
 * @file
 * Completion queues.
 */

#include "ops/device.h"

/** The ring by which an engine writes to a CQ, made on first use; NULL without memory. */
struct soft_cq_ring *soft_cq_ring_of(struct rte_rdma_cq *cq, struct soft_transport *transport);

int soft_op_create_cq(struct rte_rdma_cq *cq);
int soft_op_resize_cq(struct rte_rdma_cq *cq, uint32_t cqe);
int soft_op_req_notify_cq(struct rte_rdma_cq *cq, enum rte_rdma_notify when);
int soft_op_destroy_cq(struct rte_rdma_cq *cq);

#endif /* SOFT_OPS_CQ_H */
