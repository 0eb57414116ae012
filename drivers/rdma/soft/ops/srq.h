/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_SRQ_H
#define SOFT_OPS_SRQ_H

/**
 * @file
 * Shared receive queues and XRC domains.
 */

#include "ops/device.h"

uint16_t soft_post_recv(void *rq, const struct rte_rdma_recv_wr *wrs, uint16_t n);
int soft_op_alloc_xrcd(struct rte_rdma_xrcd *xrcd);
int soft_op_create_srq(struct rte_rdma_srq *srq);
int soft_op_modify_srq(struct rte_rdma_srq *srq, const struct rte_rdma_srq_attr *attr,
		       uint32_t mask);
int soft_op_query_srq(struct rte_rdma_srq *srq, struct rte_rdma_srq_attr *attr);
int soft_op_destroy_srq(struct rte_rdma_srq *srq);

#endif /* SOFT_OPS_SRQ_H */
