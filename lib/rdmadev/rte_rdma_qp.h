/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_QP_H
#define RTE_RDMA_QP_H

/**
 * @file
 * Queue pairs, their states and multicast groups.
 */

#include <rte_rdma_ah.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rte_rdma_qp_type {
	RTE_RDMA_QPT_GSI = 1, /**< QP1: a UD QP with the number 1. */
	RTE_RDMA_QPT_RC = 2,
	RTE_RDMA_QPT_UC = 3,
	RTE_RDMA_QPT_UD = 4,
	RTE_RDMA_QPT_RAW_PACKET = 8,
	RTE_RDMA_QPT_XRC_SEND = 9,
	RTE_RDMA_QPT_XRC_RECV = 10,
};

enum rte_rdma_qp_state {
	RTE_RDMA_QPS_RESET,
	RTE_RDMA_QPS_INIT,
	RTE_RDMA_QPS_RTR,
	RTE_RDMA_QPS_RTS,
	RTE_RDMA_QPS_SQD,
	RTE_RDMA_QPS_SQE,
	RTE_RDMA_QPS_ERR,
};

enum rte_rdma_mig_state {
	RTE_RDMA_MIG_MIGRATED,
	RTE_RDMA_MIG_REARM,
	RTE_RDMA_MIG_ARMED
};

struct rte_rdma_qp_cap {
	uint32_t max_send_wr;
	uint32_t max_recv_wr;
	uint32_t max_send_sge;
	uint32_t max_recv_sge;
	uint32_t max_inline_data;
};

enum rte_rdma_qp_flags {
	RTE_RDMA_QP_SIGNAL_ALL = 1 << 0,
	RTE_RDMA_QP_CHOSEN_QPN = 1 << 1, /**< Use `qp_num`; EEXIST if it is taken. */
	RTE_RDMA_QP_ON_ENGINE = 1 << 2,	 /**< Use `engine`; else QPs are spread. */
	/**
	 * Messages arrive as mbufs and no receive is posted. At most `max_recv_wr` wait unpolled.
	 * Frames already in `recv_pool`, or all if it is NULL, are handed over without a copy.
	 */
	RTE_RDMA_QP_RECV_MBUF = 1 << 3,
	RTE_RDMA_QP_NO_MCAST_LOOPBACK = 1 << 4,
	/** Raw packet: verify checksums and report RTE_RDMA_WC_IP_CSUM_OK. */
	RTE_RDMA_QP_RECV_CSUM = 1 << 5,
};

struct rte_rdma_qp_init_attr {
	uint32_t size;
	uint32_t flags; /**< enum rte_rdma_qp_flags. */
	void *context;
	struct rte_rdma_cq *send_cq;
	struct rte_rdma_cq *recv_cq;
	struct rte_rdma_srq *srq;
	struct rte_rdma_xrcd *xrcd; /**< For XRC_RECV, which needs no PD and no CQ. */
	struct rte_mempool *recv_pool;
	struct rte_rdma_qp_cap cap; /**< What was granted is written back. */
	uint32_t qp_num;	    /**< Written back. */
	uint16_t engine;	    /**< Written back. */
	uint8_t qp_type;	    /**< enum rte_rdma_qp_type. */
	uint8_t reserved[5];
};

enum rte_rdma_qp_attr_mask {
	RTE_RDMA_QP_STATE = 1 << 0,
	RTE_RDMA_QP_CUR_STATE = 1 << 1,
	RTE_RDMA_QP_EN_SQD_ASYNC_NOTIFY = 1 << 2,
	RTE_RDMA_QP_ACCESS_FLAGS = 1 << 3,
	RTE_RDMA_QP_PKEY_INDEX = 1 << 4,
	RTE_RDMA_QP_PORT = 1 << 5,
	RTE_RDMA_QP_QKEY = 1 << 6,
	RTE_RDMA_QP_AV = 1 << 7,
	RTE_RDMA_QP_PATH_MTU = 1 << 8,
	RTE_RDMA_QP_TIMEOUT = 1 << 9,
	RTE_RDMA_QP_RETRY_CNT = 1 << 10,
	RTE_RDMA_QP_RNR_RETRY = 1 << 11,
	RTE_RDMA_QP_RQ_PSN = 1 << 12,
	RTE_RDMA_QP_MAX_QP_RD_ATOMIC = 1 << 13,
	RTE_RDMA_QP_ALT_PATH = 1 << 14,
	RTE_RDMA_QP_MIN_RNR_TIMER = 1 << 15,
	RTE_RDMA_QP_SQ_PSN = 1 << 16,
	RTE_RDMA_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	RTE_RDMA_QP_PATH_MIG_STATE = 1 << 18,
	RTE_RDMA_QP_CAP = 1 << 19,
	RTE_RDMA_QP_DEST_QPN = 1 << 20,
	/** `path_flags`, `counter_index` and `eth_priority`; allowed in any transition. */
	RTE_RDMA_QP_PATH_OPTIONS = 1 << 27,
	RTE_RDMA_QP_VENDOR_CLASS_1 = 1 << 28, /**< Cross-channel master. */
	RTE_RDMA_QP_VENDOR_CLASS_2 = 1 << 29, /**< Sends run only once enabled. */
	RTE_RDMA_QP_VENDOR_CLASS_3 = 1 << 30, /**< Receives are used only once enabled. */
};

enum rte_rdma_path_flags {
	RTE_RDMA_PATH_NO_PKEY_CHECK = 1 << 0,
	RTE_RDMA_PATH_COUNTER = 1 << 1, /**< Also count in set `counter_index`. */
	RTE_RDMA_PATH_ETH_PRIORITY = 1
				     << 2, /**< Tag frames with `eth_priority`, whatever the SL. */
};

struct rte_rdma_qp_attr {
	uint32_t size;
	uint32_t qkey;
	uint32_t rq_psn;
	uint32_t sq_psn;
	uint32_t dest_qp_num;
	uint32_t qp_access_flags;
	struct rte_rdma_ah_attr ah_attr;
	struct rte_rdma_ah_attr alt_ah_attr;
	struct rte_rdma_qp_cap cap;
	uint16_t pkey_index;
	uint16_t alt_pkey_index;
	uint8_t qp_state;
	uint8_t cur_qp_state;
	uint8_t path_mtu;
	uint8_t path_mig_state;
	uint8_t en_sqd_async_notify;
	uint8_t sq_draining;
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	uint8_t min_rnr_timer;
	uint8_t port_num;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t alt_port_num;
	uint8_t alt_timeout;
	uint8_t path_flags; /**< enum rte_rdma_path_flags. */
	uint8_t counter_index;
	uint8_t eth_priority;
	uint8_t reserved[6];
};

struct rte_rdma_qp *rte_rdma_create_qp(struct rte_rdma_pd *pd, struct rte_rdma_qp_init_attr *attr);
/** A move to RESET, like a destroy, must not run while another thread posts to the QP. */
int rte_rdma_modify_qp(struct rte_rdma_qp *qp, const struct rte_rdma_qp_attr *attr, uint32_t mask);
/** Either output may be NULL. */
int rte_rdma_query_qp(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr *attr,
		      struct rte_rdma_qp_init_attr *init_attr);
int rte_rdma_destroy_qp(struct rte_rdma_qp *qp);
uint32_t rte_rdma_qp_num(const struct rte_rdma_qp *qp);
uint16_t rte_rdma_qp_dev_id(const struct rte_rdma_qp *qp);
bool rte_rdma_modify_qp_is_ok(enum rte_rdma_qp_state current, enum rte_rdma_qp_state next,
			      enum rte_rdma_qp_type type, uint32_t mask);

/** Set aside 2^`log2_count` numbers from an aligned `*base` on, for RTE_RDMA_QP_CHOSEN_QPN. */
int rte_rdma_reserve_qpn_range(uint16_t dev_id, uint8_t log2_count, uint32_t *base);
int rte_rdma_release_qpn_range(uint16_t dev_id, uint32_t base);

int rte_rdma_attach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);
int rte_rdma_detach_mcast(struct rte_rdma_qp *qp, const union rte_rdma_gid *gid, uint16_t lid);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_QP_H */
