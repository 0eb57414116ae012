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

int rte_rdma_rate_to_mult(enum rte_rdma_rate rate);
enum rte_rdma_rate rte_rdma_mult_to_rate(int mult);
/** Mbit/s, or -1 for the port's own rate or an unknown one. */
int rte_rdma_rate_to_mbps(enum rte_rdma_rate rate);
enum rte_rdma_rate rte_rdma_mbps_to_rate(int mbps);

enum rte_rdma_ah_flags {
	RTE_RDMA_AH_GRH = 1 << 0,  /**< The global route is valid; RoCE requires it. */
	RTE_RDMA_AH_DMAC = 1 << 1, /**< Use `dmac` and resolve nothing. */
};

/** A path. It is nested in other structures, so its size is final. */
struct rte_rdma_ah_attr {
	struct {
		union rte_rdma_gid dgid;
		uint32_t flow_label;
		uint16_t sgid_index; /**< Or RTE_RDMA_GID_INDEX_ANY. */
		uint8_t hop_limit;   /**< 0 means 64 over IP. */
		uint8_t traffic_class;
	} grh;
	uint16_t dlid;
	uint8_t sl; /**< On Ethernet, the VLAN priority. */
	uint8_t src_path_bits;
	uint8_t static_rate; /**< enum rte_rdma_rate. */
	uint8_t port_num;
	uint16_t ah_flags; /**< enum rte_rdma_ah_flags. */
	uint8_t dmac[6];   /**< A query gives the resolved one, or zeros. */
	uint16_t vlan_id;  /**< Set by a query; it comes from the source GID. */
	uint8_t reserved[24];
};

struct rte_rdma_ah *rte_rdma_create_ah(struct rte_rdma_pd *pd, const struct rte_rdma_ah_attr *attr);
int rte_rdma_modify_ah(struct rte_rdma_ah *ah, const struct rte_rdma_ah_attr *attr);
int rte_rdma_query_ah(struct rte_rdma_ah *ah, struct rte_rdma_ah_attr *attr);
int rte_rdma_destroy_ah(struct rte_rdma_ah *ah);
int rte_rdma_init_ah_from_wc(uint16_t dev_id, uint8_t port, const struct rte_rdma_wc *wc,
			     const struct rte_rdma_grh *grh, struct rte_rdma_ah_attr *attr);
struct rte_rdma_ah *rte_rdma_create_ah_from_wc(struct rte_rdma_pd *pd, const struct rte_rdma_wc *wc,
					       const struct rte_rdma_grh *grh, uint8_t port);

/**
 * Start finding the next hop to `attr->grh.dgid`, or see how far that has come.
 * @return 0 with `dmac`, `vlan_id` and `grh.sgid_index` filled in, -EINPROGRESS (poll and ask
 *   again), -EHOSTUNREACH or -ENETUNREACH. QPs and handles need no such call: they resolve alone.
 */
int rte_rdma_resolve_path(uint16_t dev_id, struct rte_rdma_ah_attr *attr);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_AH_H */
