/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef VERBS_H
#define VERBS_H

/**
 * @file
 * The software HCA's control operations, as in struct rte_rdma_dev_ops, and what they share.
 */

#include "engine/engine.h"

#define SOFT_MAX_OBJECTS (UINT32_C(1) << 20)
#define SOFT_MAX_GROUPS 4096
#define SOFT_MAX_GROUP_QPS 4096
#define SOFT_CROSS_CHANNEL_OPCODES \
	(1u << RTE_RDMA_WR_CQ_WAIT | 1u << RTE_RDMA_WR_SEND_ENABLE | 1u << RTE_RDMA_WR_RECV_ENABLE)

/** Zeroed memory: DPDK's, on the device's NUMA node, while that lasts. It logs the failure. */
void *soft_alloc_rings(const struct soft_dev *dev, size_t size, const char *what);
void soft_free_rings(void *rings);
/** An unpredictable number within `mask` that is not in the table, and is at least 2. */
uint32_t soft_new_id(const struct soft_dev *dev, const struct soft_table *table, uint32_t mask);

int soft_op_reg_mr(struct rte_rdma_mr *mr);
int soft_op_rereg_mr(struct rte_rdma_mr *mr, uint32_t mask, struct rte_rdma_pd *pd,
		     struct rte_rdma_mr_attr *attr);
int soft_op_dereg_mr(struct rte_rdma_mr *mr);
int soft_op_alloc_mw(struct rte_rdma_mw *mw);
int soft_op_dealloc_mw(struct rte_rdma_mw *mw);

void soft_route_make(const struct soft_dev *dev, const struct rte_rdma_ah_attr *attr,
		     const struct rte_rdma_gid_attr *sgid, struct soft_route *route);
/** Choose the one UDP source port of a connected QP. */
void soft_route_choose_port(struct soft_route *route, uint32_t qpn, uint32_t dest_qpn);
/** Add the next hop's MAC, if it is known, to a query's answer. The engine is claimed. */
void soft_route_describe(struct soft_engine *engine, const struct soft_route *route,
			 struct rte_rdma_ah_attr *attr);
int soft_op_create_ah(struct rte_rdma_ah *ah);
int soft_op_modify_ah(struct rte_rdma_ah *ah, const struct rte_rdma_ah_attr *attr,
		      const struct rte_rdma_gid_attr *sgid);
int soft_op_query_ah(struct rte_rdma_ah *ah, struct rte_rdma_ah_attr *attr);
int soft_op_destroy_ah(struct rte_rdma_ah *ah);
/** Free the destroyed handles that no posted datagram names. No engine may be running. */
void soft_sweep_ahs(struct soft_dev *dev);
int soft_op_attach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);
int soft_op_detach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);

/** The ring by which an engine writes to a CQ, made on first use; NULL without memory. */
struct soft_cq_ring *soft_cq_ring_of(struct rte_rdma_cq *cq, const struct soft_engine *engine);
/** Remove a QP's completions. Its engine is claimed. */
void soft_cq_purge(struct soft_cq_ring *ring, uint32_t qpn);
int soft_op_create_cq(struct rte_rdma_cq *cq);
int soft_op_resize_cq(struct rte_rdma_cq *cq, uint32_t cqe);
int soft_op_req_notify_cq(struct rte_rdma_cq *cq, enum rte_rdma_notify when);
int soft_op_destroy_cq(struct rte_rdma_cq *cq);

uint16_t soft_post_recv(void *rq, const struct rte_rdma_recv_wr *wrs, uint16_t n);
int soft_op_alloc_xrcd(struct rte_rdma_xrcd *xrcd);
int soft_op_create_srq(struct rte_rdma_srq *srq);
int soft_op_modify_srq(struct rte_rdma_srq *srq, const struct rte_rdma_srq_attr *attr,
		       uint32_t mask);
int soft_op_query_srq(struct rte_rdma_srq *srq, struct rte_rdma_srq_attr *attr);
int soft_op_destroy_srq(struct rte_rdma_srq *srq);

/** Number a new QP, which is to run on this engine. */
int soft_qpn_take(struct soft_dev *dev, const struct rte_rdma_qp_init_attr *init, uint16_t engine,
		  uint32_t *qpn);
void soft_qpn_give_back(struct soft_dev *dev, const struct rte_rdma_qp_init_attr *init,
			uint32_t qpn);
void soft_qpn_ranges_free(struct soft_dev *dev);
int soft_op_reserve_qpn_range(struct rte_rdma_dev *rdma, uint8_t log2_count, uint32_t *base);
int soft_op_release_qpn_range(struct rte_rdma_dev *rdma, uint32_t base);

/** Drop all work and state, as in RESET. Every engine is claimed. */
void soft_qp_reset(struct soft_qp *qp);
int soft_op_create_qp(struct rte_rdma_qp *qp);
int soft_op_modify_qp(struct rte_rdma_qp *qp, const struct rte_rdma_qp_change *change);
int soft_op_query_qp(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr *attr);
int soft_op_check_send(struct rte_rdma_qp *qp, const struct rte_rdma_send_wr *wrs, uint16_t n);
int soft_op_destroy_qp(struct rte_rdma_qp *qp);

/** Move a QP to another shared counter set, or to none with -1. Its engine is claimed. */
void soft_counter_set_join(struct soft_qp *qp, int index);
int soft_op_xstats_get(struct rte_rdma_dev *rdma, const struct rte_rdma_xstats_scope *scope,
		       struct rte_rdma_xstat *xstats, unsigned int n);
int soft_op_xstats_reset(struct rte_rdma_dev *rdma);
/** A counter's sum over the engines. */
uint64_t soft_counter_total(struct soft_dev *dev, enum soft_counter counter);

#endif /* VERBS_H */
