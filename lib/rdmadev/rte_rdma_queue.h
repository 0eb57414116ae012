/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_QUEUE_H
#define RTE_RDMA_QUEUE_H

/**
 * @file
 * Completion queues, shared receive queues and XRC domains.
 */

#include <rte_rdma_types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*rte_rdma_comp_handler_t)(struct rte_rdma_cq *cq, void *context);

enum rte_rdma_cq_flags {
	/** Nobody polls it: completions are only counted, for RTE_RDMA_WR_CQ_WAIT. */
	RTE_RDMA_CQ_COUNT_ONLY = 1 << 0,
};

struct rte_rdma_cq_attr {
	uint32_t size;
	uint32_t cqe; /**< Entries wanted; the number granted is written back. */
	void *context;
	rte_rdma_comp_handler_t comp_handler; /**< Called once per rte_rdma_req_notify_cq(). */
	uint32_t flags;			      /**< enum rte_rdma_cq_flags. */
	uint32_t reserved;
};

enum rte_rdma_notify {
	RTE_RDMA_NOTIFY_NEXT,
	RTE_RDMA_NOTIFY_SOLICITED
};

struct rte_rdma_cq *rte_rdma_create_cq(uint16_t dev_id, struct rte_rdma_cq_attr *attr);
int rte_rdma_query_cq(struct rte_rdma_cq *cq, struct rte_rdma_cq_attr *attr);
/** Keeps the completions; EINVAL if they do not fit. Not while another thread polls this CQ. */
int rte_rdma_resize_cq(struct rte_rdma_cq *cq, uint32_t cqe);
/** Ask for one call of the handler, at the next completion. Poll once more afterwards. */
int rte_rdma_req_notify_cq(struct rte_rdma_cq *cq, enum rte_rdma_notify when);
int rte_rdma_destroy_cq(struct rte_rdma_cq *cq);

struct rte_rdma_xrcd *rte_rdma_alloc_xrcd(uint16_t dev_id);
int rte_rdma_dealloc_xrcd(struct rte_rdma_xrcd *xrcd);

struct rte_rdma_srq_attr {
	uint32_t size;
	uint32_t max_wr;    /**< The number granted is written back. */
	uint32_t max_sge;   /**< Likewise. */
	uint32_t srq_limit; /**< Ignored at creation. */
	void *context;
	struct rte_rdma_xrcd *xrcd; /**< Makes it an XRC SRQ, which needs `cq`. */
	struct rte_rdma_cq *cq;
	uint16_t engine; /**< Its QPs run there. All of an XRC domain runs on engine 0. */
	uint16_t reserved;
	uint32_t srq_num; /**< Written back; what XRC senders name. */
};

enum rte_rdma_srq_mask {
	RTE_RDMA_SRQ_MAX_WR = 1 << 0,
	RTE_RDMA_SRQ_LIMIT = 1 << 1
};

struct rte_rdma_srq *rte_rdma_create_srq(struct rte_rdma_pd *pd, struct rte_rdma_srq_attr *attr);
/** A resize must not run while another thread posts to the SRQ. */
int rte_rdma_modify_srq(struct rte_rdma_srq *srq, struct rte_rdma_srq_attr *attr, uint32_t mask);
int rte_rdma_query_srq(struct rte_rdma_srq *srq, struct rte_rdma_srq_attr *attr);
int rte_rdma_destroy_srq(struct rte_rdma_srq *srq);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_QUEUE_H */
