/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_DEVICE_H
#define RTE_RDMA_DEVICE_H

/**
 * @file
 * Devices, their ports, engines and counters.
 */

#include <rte_rdma_types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RTE_RDMA_MAX_DEVS 2048	/**< Devices in one process. */
#define RTE_RDMA_MAX_ENGINES 64 /**< Engines of one device. */

enum rte_rdma_node_type {
	RTE_RDMA_NODE_IB_CA = 1,
	RTE_RDMA_NODE_IB_SWITCH,
	RTE_RDMA_NODE_IB_ROUTER,
	RTE_RDMA_NODE_RNIC,
};

enum rte_rdma_transport {
	RTE_RDMA_TRANSPORT_IB,
	RTE_RDMA_TRANSPORT_IWARP
};

enum rte_rdma_atomic_cap {
	RTE_RDMA_ATOMIC_NONE,
	RTE_RDMA_ATOMIC_HCA,
	RTE_RDMA_ATOMIC_GLOBAL
};

#define RTE_RDMA_DEVICE_RESIZE_MAX_WR (UINT64_C(1) << 0)
#define RTE_RDMA_DEVICE_BAD_PKEY_CNTR (UINT64_C(1) << 1)
#define RTE_RDMA_DEVICE_BAD_QKEY_CNTR (UINT64_C(1) << 2)
#define RTE_RDMA_DEVICE_RAW_MULTI (UINT64_C(1) << 3)
#define RTE_RDMA_DEVICE_AUTO_PATH_MIG (UINT64_C(1) << 4)
#define RTE_RDMA_DEVICE_CHANGE_PHY_PORT (UINT64_C(1) << 5)
#define RTE_RDMA_DEVICE_UD_AV_PORT_ENFORCE (UINT64_C(1) << 6)
#define RTE_RDMA_DEVICE_CURR_QP_STATE_MOD (UINT64_C(1) << 7)
#define RTE_RDMA_DEVICE_SHUTDOWN_PORT (UINT64_C(1) << 8)
#define RTE_RDMA_DEVICE_INIT_TYPE (UINT64_C(1) << 9)
#define RTE_RDMA_DEVICE_PORT_ACTIVE_EVENT (UINT64_C(1) << 10)
#define RTE_RDMA_DEVICE_SYS_IMAGE_GUID (UINT64_C(1) << 11)
#define RTE_RDMA_DEVICE_RC_RNR_NAK_GEN (UINT64_C(1) << 12)
#define RTE_RDMA_DEVICE_SRQ_RESIZE (UINT64_C(1) << 13)
#define RTE_RDMA_DEVICE_N_NOTIFY_CQ (UINT64_C(1) << 14)
#define RTE_RDMA_DEVICE_ZERO_STAG (UINT64_C(1) << 15)
#define RTE_RDMA_DEVICE_SEND_W_INV (UINT64_C(1) << 16)
#define RTE_RDMA_DEVICE_MEM_WINDOW (UINT64_C(1) << 17)
#define RTE_RDMA_DEVICE_UD_IP_CSUM (UINT64_C(1) << 18)
#define RTE_RDMA_DEVICE_XRC (UINT64_C(1) << 20)
#define RTE_RDMA_DEVICE_MEM_MGT_EXTENSIONS (UINT64_C(1) << 21)
#define RTE_RDMA_DEVICE_MEM_WINDOW_TYPE_2A (UINT64_C(1) << 23)
#define RTE_RDMA_DEVICE_MEM_WINDOW_TYPE_2B (UINT64_C(1) << 24)
#define RTE_RDMA_DEVICE_RC_IP_CSUM (UINT64_C(1) << 25)
#define RTE_RDMA_DEVICE_RAW_IP_CSUM (UINT64_C(1) << 26)
#define RTE_RDMA_DEVICE_MANAGED_FLOW_STEERING (UINT64_C(1) << 29)

/* What libibverbs has no capability flag for. */
#define RTE_RDMA_FEATURE_UC (UINT64_C(1) << 0)
#define RTE_RDMA_FEATURE_UD (UINT64_C(1) << 1)
#define RTE_RDMA_FEATURE_RAW_PACKET (UINT64_C(1) << 2)
#define RTE_RDMA_FEATURE_RSS (UINT64_C(1) << 3)
#define RTE_RDMA_FEATURE_MBUF (UINT64_C(1) << 4)
#define RTE_RDMA_FEATURE_ON_DEMAND (UINT64_C(1) << 5)
#define RTE_RDMA_FEATURE_ATOMIC_WRITE (UINT64_C(1) << 6)
#define RTE_RDMA_FEATURE_FLUSH (UINT64_C(1) << 7)
#define RTE_RDMA_FEATURE_CROSS_CHANNEL (UINT64_C(1) << 8)
#define RTE_RDMA_FEATURE_CHOSEN_IDS (UINT64_C(1) << 9) /**< QP numbers and rkeys by the caller. */
#define RTE_RDMA_FEATURE_LOOPBACK_FLAG (UINT64_C(1) << 10)
#define RTE_RDMA_FEATURE_EMBEDDED (UINT64_C(1) << 11)	/**< Frames pass through the caller. */
#define RTE_RDMA_FEATURE_NEEDS_POLL (UINT64_C(1) << 12) /**< Data moves only while polled. */

/** What a device is and can do. */
struct rte_rdma_dev_info {
	uint32_t size;
	int32_t numa_node;
	char name[RTE_RDMA_NAME_MAX];
	char driver[RTE_RDMA_NAME_MAX];
	char fw_ver[RTE_RDMA_NAME_MAX];
	uint64_t node_guid;	 /**< Big-endian. */
	uint64_t sys_image_guid; /**< Big-endian. */
	uint64_t device_cap_flags;
	uint64_t features;
	uint64_t max_mr_size;
	uint64_t page_size_cap;
	uint32_t vendor_id;
	uint32_t vendor_part_id;
	uint32_t hw_ver;
	uint32_t max_qp;
	uint32_t max_qp_wr;
	uint32_t max_sge;
	uint32_t max_sge_rd;
	uint32_t max_inline_data;
	uint32_t max_cq;
	uint32_t max_cqe;
	uint32_t max_mr;
	uint32_t max_mw;
	uint32_t max_pd;
	uint32_t max_ah;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_srq_sge;
	uint32_t max_qp_rd_atom;
	uint32_t max_qp_init_rd_atom;
	uint32_t max_mcast_grp;
	uint32_t max_mcast_qp_attach;
	uint32_t max_rss_table_size;
	uint32_t max_counters; /**< Shared counter sets that a QP's counter index may name. */
	uint16_t nb_engines;
	uint8_t node_type;  /**< enum rte_rdma_node_type. */
	uint8_t atomic_cap; /**< enum rte_rdma_atomic_cap. */
	uint8_t phys_port_cnt;
	uint8_t local_ca_ack_delay;
	uint8_t reserved[6];
};

/** Settings that a device takes while stopped. All zero keeps what its arguments said. */
struct rte_rdma_dev_conf {
	uint32_t size;
	uint32_t flags; /**< None is defined: must be 0. */
	/** A virtual clock in nanoseconds, for simulations; NULL for the real one. */
	const uint64_t *clock_ns;
	/** With a virtual clock: makes keys, QP numbers and PSNs repeatable. */
	uint64_t seed;
};

enum rte_rdma_port_state {
	RTE_RDMA_PORT_NOP,
	RTE_RDMA_PORT_DOWN,
	RTE_RDMA_PORT_INIT,
	RTE_RDMA_PORT_ARMED,
	RTE_RDMA_PORT_ACTIVE,
	RTE_RDMA_PORT_ACTIVE_DEFER,
};

enum rte_rdma_link_layer {
	RTE_RDMA_LINK_LAYER_UNSPECIFIED,
	RTE_RDMA_LINK_LAYER_INFINIBAND,
	RTE_RDMA_LINK_LAYER_ETHERNET,
};

#define RTE_RDMA_CORE_CAP_IB_MAD 0x1u
#define RTE_RDMA_CORE_CAP_IB_SMI 0x2u
#define RTE_RDMA_CORE_CAP_IB_CM 0x4u
#define RTE_RDMA_CORE_CAP_IW_CM 0x8u
#define RTE_RDMA_CORE_CAP_IB_SA 0x10u
#define RTE_RDMA_CORE_CAP_AF_IB 0x1000u
#define RTE_RDMA_CORE_CAP_ETH_AH 0x2000u
#define RTE_RDMA_CORE_CAP_PROT_IB 0x100000u
#define RTE_RDMA_CORE_CAP_PROT_ROCE 0x200000u
#define RTE_RDMA_CORE_CAP_PROT_IWARP 0x400000u
#define RTE_RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP 0x800000u

#define RTE_RDMA_CORE_PORT_IB                                                              \
	(RTE_RDMA_CORE_CAP_PROT_IB | RTE_RDMA_CORE_CAP_IB_MAD | RTE_RDMA_CORE_CAP_IB_SMI | \
	 RTE_RDMA_CORE_CAP_IB_CM | RTE_RDMA_CORE_CAP_IB_SA | RTE_RDMA_CORE_CAP_AF_IB)
#define RTE_RDMA_CORE_PORT_ROCE                                                             \
	(RTE_RDMA_CORE_CAP_PROT_ROCE | RTE_RDMA_CORE_CAP_IB_MAD | RTE_RDMA_CORE_CAP_IB_CM | \
	 RTE_RDMA_CORE_CAP_AF_IB | RTE_RDMA_CORE_CAP_ETH_AH)
#define RTE_RDMA_CORE_PORT_ROCE_UDP_ENCAP                                   \
	(RTE_RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP | RTE_RDMA_CORE_CAP_IB_MAD | \
	 RTE_RDMA_CORE_CAP_IB_CM | RTE_RDMA_CORE_CAP_AF_IB | RTE_RDMA_CORE_CAP_ETH_AH)
#define RTE_RDMA_CORE_PORT_IWARP (RTE_RDMA_CORE_CAP_PROT_IWARP | RTE_RDMA_CORE_CAP_IW_CM)

/** What never changes about a port. */
struct rte_rdma_port_immutable {
	uint32_t size;
	uint32_t pkey_tbl_len;
	uint32_t gid_tbl_len;
	uint32_t core_cap_flags;
};

/** The present state of a port. */
struct rte_rdma_port_attr {
	uint32_t size;
	uint32_t port_cap_flags;
	uint32_t max_msg_sz;
	uint32_t bad_pkey_cntr;
	uint32_t qkey_viol_cntr;
	uint32_t gid_tbl_len;
	uint32_t speed_mbps;
	uint32_t max_frame_len; /**< Longest raw packet, without its CRC. */
	uint16_t pkey_tbl_len;
	uint16_t lid;
	uint16_t sm_lid;
	uint16_t ethdev_port; /**< Or RTE_RDMA_NO_ETHDEV. */
	uint8_t mac[6];
	uint8_t state;	    /**< enum rte_rdma_port_state. */
	uint8_t max_mtu;    /**< enum rte_rdma_mtu. */
	uint8_t active_mtu; /**< enum rte_rdma_mtu. */
	uint8_t lmc;
	uint8_t sm_sl;
	uint8_t link_layer; /**< enum rte_rdma_link_layer. */
	uint8_t active_width;
	uint8_t active_speed;
	uint8_t phys_state;
	uint8_t subnet_timeout;
};

/** A named counter. */
struct rte_rdma_xstat {
	char name[RTE_RDMA_NAME_MAX];
	uint64_t value;
};

/** Create a device as `--vdev` would, from "rdma_soft0,port=...". @return Its id, or -errno. */
int rte_rdma_dev_create(const char *devargs);
/** Stop the device, free every object left on it and release its id. */
int rte_rdma_dev_close(uint16_t dev_id);
uint16_t rte_rdma_dev_count(void);
/** The lowest id in use that is at least `from`, or -ENODEV. */
int rte_rdma_dev_next(int from);
#define RTE_RDMA_FOREACH_DEV(id) \
	for ((id) = rte_rdma_dev_next(0); (id) >= 0; (id) = rte_rdma_dev_next((id) + 1))
/** The id of the device with this name, or -ENODEV. */
int rte_rdma_dev_get_by_name(const char *name);
int rte_rdma_dev_info_get(uint16_t dev_id, struct rte_rdma_dev_info *info);
/** Optional before a start; `conf` may be NULL. */
int rte_rdma_dev_configure(uint16_t dev_id, const struct rte_rdma_dev_conf *conf);
/** Starting a started device does nothing. Objects may be made before the start. */
int rte_rdma_dev_start(uint16_t dev_id);
/** Objects stay, and traffic resumes after the next start. */
int rte_rdma_dev_stop(uint16_t dev_id);
/** The device's clock, real or virtual. */
uint64_t rte_rdma_dev_time_ns(uint16_t dev_id);
/** Unpredictable bits, for first PSNs and the like; repeatable only under a virtual clock. */
uint64_t rte_rdma_dev_random(uint16_t dev_id);

/** The transport of a node type, or -EINVAL. */
int rte_rdma_node_get_transport(enum rte_rdma_node_type node_type);
int rte_rdma_query_port(uint16_t dev_id, uint8_t port, struct rte_rdma_port_attr *attr);
int rte_rdma_port_immutable_get(uint16_t dev_id, uint8_t port,
				struct rte_rdma_port_immutable *immutable);
int rte_rdma_start_port(uint16_t dev_id);
int rte_rdma_end_port(uint16_t dev_id);

bool rte_rdma_protocol_ib(uint16_t dev_id, uint8_t port);
bool rte_rdma_protocol_roce(uint16_t dev_id, uint8_t port);
bool rte_rdma_protocol_iwarp(uint16_t dev_id, uint8_t port);
bool rte_rdma_ib_or_roce(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_ib_mad(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_ib_smi(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_ib_cm(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_iw_cm(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_ib_sa(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_ib_mcast(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_af_ib(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_eth_ah(uint16_t dev_id, uint8_t port);
bool rte_rdma_cap_read_multi_sge(uint16_t dev_id, uint8_t port);

/** An engine, valid until the device closes. Every device has engine 0. */
struct rte_rdma_engine *rte_rdma_engine_get(uint16_t dev_id, uint16_t index);
/** The `rte_service` that polls this engine, registered on first use. */
int rte_rdma_engine_service_id(struct rte_rdma_engine *engine, uint32_t *service_id);
/**
 * Sleep until the engine may have work (a frame, a doorbell, a timer), rte_rdma_engine_wake() is
 * called, or `timeout_ns` has passed. One thread at a time; others may poll meanwhile.
 */
int rte_rdma_engine_wait(struct rte_rdma_engine *engine, uint64_t timeout_ns);
void rte_rdma_engine_wake(struct rte_rdma_engine *engine);
/** When the engine next needs a poll on the device's clock, frames aside; UINT64_MAX for never. */
uint64_t rte_rdma_engine_deadline(struct rte_rdma_engine *engine);

/** Fill up to `n` counters and return how many there are. */
int rte_rdma_xstats_get(uint16_t dev_id, struct rte_rdma_xstat *xstats, unsigned int n);
int rte_rdma_port_xstats_get(uint16_t dev_id, uint8_t port, struct rte_rdma_xstat *xstats,
			     unsigned int n);
int rte_rdma_engine_xstats_get(struct rte_rdma_engine *engine, struct rte_rdma_xstat *xstats,
			       unsigned int n);
int rte_rdma_qp_xstats_get(struct rte_rdma_qp *qp, struct rte_rdma_xstat *xstats, unsigned int n);
/** The sum over the QPs, past and present, that have this counter index. */
int rte_rdma_counter_xstats_get(uint16_t dev_id, uint8_t index, struct rte_rdma_xstat *xstats,
				unsigned int n);
int rte_rdma_xstats_get_by_name(uint16_t dev_id, const char *name, uint64_t *value);
int rte_rdma_xstats_reset(uint16_t dev_id);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_DEVICE_H */
