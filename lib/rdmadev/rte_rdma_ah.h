/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_AH_H
#define RTE_RDMA_AH_H

/**
 * @file
 * Address handles and rates.
 */

#include <rte_rdma_burst.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A static rate, which paces a path. The first value means no pacing. */
enum rte_rdma_rate {
	RTE_RDMA_RATE_PORT_CURRENT = 0,
	RTE_RDMA_RATE_2_5_GBPS = 2,
	RTE_RDMA_RATE_10_GBPS = 3,
	RTE_RDMA_RATE_30_GBPS = 4,
	RTE_RDMA_RATE_5_GBPS = 5,
	RTE_RDMA_RATE_20_GBPS = 6,
	RTE_RDMA_RATE_40_GBPS = 7,
	RTE_RDMA_RATE_60_GBPS = 8,
	RTE_RDMA_RATE_80_GBPS = 9,
	RTE_RDMA_RATE_120_GBPS = 10,
	RTE_RDMA_RATE_14_GBPS = 11,
	RTE_RDMA_RATE_56_GBPS = 12,
	RTE_RDMA_RATE_112_GBPS = 13,
	RTE_RDMA_RATE_168_GBPS = 14,
	RTE_RDMA_RATE_25_GBPS = 15,
	RTE_RDMA_RATE_100_GBPS = 16,
	RTE_RDMA_RATE_200_GBPS = 17,
	RTE_RDMA_RATE_300_GBPS = 18,
	RTE_RDMA_RATE_28_GBPS = 19,
	RTE_RDMA_RATE_50_GBPS = 20,
	RTE_RDMA_RATE_400_GBPS = 21,
	RTE_RDMA_RATE_600_GBPS = 22,
	RTE_RDMA_RATE_800_GBPS = 23,
	RTE_RDMA_RATE_1200_GBPS = 24,
};

/**
 * Convert a rate to a multiple of 2.5 Gbit/s.
 *
 * @param rate The rate.
 * @return The multiple, or -1 if the rate has none.
 */
int rte_rdma_rate_to_mult(enum rte_rdma_rate rate);

/**
 * Convert a multiple of 2.5 Gbit/s to a rate.
 *
 * @param mult The multiple.
 * @return The rate, or RTE_RDMA_RATE_PORT_CURRENT if there is none.
 */
enum rte_rdma_rate rte_rdma_mult_to_rate(int mult);

/**
 * Convert a rate to Mbit/s of signalling, as libibverbs does: 25 Gbit/s gives 25781.
 *
 * @param rate The rate.
 * @return Mbit/s, or -1 for the port's own rate or an unknown one.
 */
int rte_rdma_rate_to_mbps(enum rte_rdma_rate rate);

/**
 * Convert Mbit/s of signalling to a rate.
 *
 * @param mbps Exactly what rte_rdma_rate_to_mbps() gives.
 * @return The rate, or RTE_RDMA_RATE_PORT_CURRENT if there is none.
 */
enum rte_rdma_rate rte_rdma_mbps_to_rate(int mbps);

/** Which optional members of a path count. */
enum rte_rdma_ah_flags {
	RTE_RDMA_AH_GRH = 1 << 0,  /**< The global route is valid; RoCE requires it. */
	RTE_RDMA_AH_DMAC = 1 << 1, /**< Use `dmac` and resolve nothing. */
};

/** A path. It is nested in other structures, so its size is final. */
struct rte_rdma_ah_attr {
	struct {
		union rte_rdma_gid dgid; /**< The peer or the group. */
		uint32_t flow_label;	 /**< 20 bits. */
		uint16_t sgid_index;	 /**< Or RTE_RDMA_GID_INDEX_ANY. */
		uint8_t hop_limit;	 /**< 0 means 64 over IP. */
		uint8_t traffic_class;	 /**< DSCP and ECN. */
	} grh;				 /**< The global route. */
	uint16_t dlid;			 /**< The peer's LID; InfiniBand only. */
	uint8_t sl;			 /**< On Ethernet, the VLAN priority. */
	uint8_t src_path_bits;		 /**< Low bits of our LID; InfiniBand only. */
	uint8_t static_rate;		 /**< enum rte_rdma_rate. */
	uint8_t port_num;		 /**< The port. */
	uint16_t ah_flags;		 /**< enum rte_rdma_ah_flags. */
	uint8_t dmac[6];		 /**< A query gives the resolved one, or zeros. */
	uint16_t vlan_id;		 /**< Set by a query; it comes from the source GID. */
	uint8_t reserved[24];		 /**< Zero. */
};

/**
 * Make an address handle, which holds its source GID entry. It does not wait for the neighbour.
 *
 * @param pd The protection domain.
 * @param attr The path.
 * @return The handle, or NULL with rte_errno set:
 *   - ENOENT: `sgid_index` names an empty entry.
 *   - ENETUNREACH: No source address can reach the peer.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 *   - ENOSPC: The device's limit is reached.
 *   - ENOMEM: There is no memory.
 */
struct rte_rdma_ah *rte_rdma_create_ah(struct rte_rdma_pd *pd, const struct rte_rdma_ah_attr *attr);

/**
 * Point a handle elsewhere. A refusal changes nothing.
 *
 * @param ah The address handle.
 * @param attr The whole new path.
 * @return 0, or a negative errno:
 *   - ENOENT: `sgid_index` names an empty entry.
 *   - ENETUNREACH: No source address can reach the peer.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_modify_ah(struct rte_rdma_ah *ah, const struct rte_rdma_ah_attr *attr);

/**
 * Read a handle's path, with the source index, VLAN and MAC that it uses.
 *
 * @param ah The address handle.
 * @param[out] attr The path.
 * @return 0, or a negative errno:
 *   - EINVAL: An argument is wrong; the log names it.
 */
int rte_rdma_query_ah(struct rte_rdma_ah *ah, struct rte_rdma_ah_attr *attr);

/**
 * Destroy a handle that no uncompleted request names.
 *
 * @param ah The address handle.
 * @return 0, or a negative errno:
 *   - EINVAL: It is NULL.
 */
int rte_rdma_destroy_ah(struct rte_rdma_ah *ah);

/**
 * Fill in the path back to a datagram's sender: the GIDs swapped, the traffic class and flow label
 * kept, the hop limit 255. A multicast datagram is answered from an own unicast address. It takes
 * no lock.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param wc The datagram's completion.
 * @param grh The first 40 bytes of its buffer; read only with RTE_RDMA_WC_GRH.
 * @param[out] attr The path.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - ENOENT: The datagram's destination is not an address of the port.
 *   - EINVAL: An argument is wrong; the log names it.
 */
int rte_rdma_init_ah_from_wc(uint16_t dev_id, uint8_t port, const struct rte_rdma_wc *wc,
			     const struct rte_rdma_grh *grh, struct rte_rdma_ah_attr *attr);

/**
 * Make a handle for the path of rte_rdma_init_ah_from_wc().
 *
 * @param pd The protection domain.
 * @param wc The datagram's completion.
 * @param grh The first 40 bytes of its buffer; read only with RTE_RDMA_WC_GRH.
 * @param port The port's number.
 * @return The handle, or NULL with rte_errno set:
 *   - ENOENT: The datagram's destination is not an address of the port.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 *   - ENOSPC: The device's limit is reached.
 *   - ENOMEM: There is no memory.
 */
struct rte_rdma_ah *rte_rdma_create_ah_from_wc(struct rte_rdma_pd *pd, const struct rte_rdma_wc *wc,
					       const struct rte_rdma_grh *grh, uint8_t port);

/**
 * Start finding the next hop of a path, or see how far that has come. QPs and handles need no such
 * call: they resolve alone.
 *
 * @param dev_id The device.
 * @param[in,out] attr The path; on success `dmac`, `vlan_id` and `grh.sgid_index` are filled in.
 * @return 0, or a negative errno:
 *   - EINPROGRESS: Poll the engine and ask again.
 *   - EHOSTUNREACH: The next hop does not answer.
 *   - ENETUNREACH: There is no route.
 *   - ENODEV: No device has this id.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_resolve_path(uint16_t dev_id, struct rte_rdma_ah_attr *attr);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_AH_H */
