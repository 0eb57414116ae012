/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_STEERING_H
#define RTE_RDMA_STEERING_H

/**
 * @file
 * Steering of Ethernet frames to raw packet QPs, and RSS contexts.
 */

#include <rte_rdma_types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_rdma_flow; /**< A steering rule. */

enum rte_rdma_flow_type {
	RTE_RDMA_FLOW_MAC,	   /**< Frames to `dst_mac`. */
	RTE_RDMA_FLOW_PROMISCUOUS, /**< Every frame that nothing else takes. */
	RTE_RDMA_FLOW_ALL_MULTICAST,
};

enum rte_rdma_flow_flags {
	RTE_RDMA_FLOW_MATCH_VLAN = 1
				   << 0, /**< Only with `vlan_id`; RTE_RDMA_NO_VLAN for untagged. */
};

struct rte_rdma_flow_attr {
	uint32_t size;
	uint32_t flags;
	uint8_t dst_mac[6];
	uint16_t vlan_id;
	uint8_t type; /**< enum rte_rdma_flow_type. */
	uint8_t port_num;
	uint8_t reserved[6];
};

struct rte_rdma_flow *rte_rdma_create_flow(struct rte_rdma_qp *qp,
					   const struct rte_rdma_flow_attr *attr);
int rte_rdma_destroy_flow(struct rte_rdma_flow *flow);

#define RTE_RDMA_RSS_KEY_LEN 40

/** Toeplitz is 0 here, so that it is what a zeroed context gets. */
enum rte_rdma_rss_function {
	RTE_RDMA_RSS_TOEPLITZ,
	RTE_RDMA_RSS_XOR
};

enum rte_rdma_rss_types {
	RTE_RDMA_RSS_UDP_IPV6 = 1 << 0,
	RTE_RDMA_RSS_UDP_IPV4 = 1 << 1,
	RTE_RDMA_RSS_TCP_IPV6 = 1 << 2,
	RTE_RDMA_RSS_IPV6 = 1 << 3,
	RTE_RDMA_RSS_TCP_IPV4 = 1 << 4,
	RTE_RDMA_RSS_IPV4 = 1 << 5,
};

/** An RSS context. Tables hold numbers of raw packet QPs, repeats allowed. */
struct rte_rdma_rss_conf {
	uint32_t size;
	uint32_t hash_types;	   /**< enum rte_rdma_rss_types. */
	const uint8_t *key;	   /**< NULL for Microsoft's. */
	const uint32_t *table;	   /**< NULL for the range from `base_qpn`. */
	const uint32_t *udp_table; /**< NULL for the range from `base_qpn_udp`, or if that is 0 the
				      main table. */
	uint32_t table_size;	   /**< Of either table; a power of two. */
	uint32_t base_qpn;
	uint32_t base_qpn_udp;
	uint32_t default_qpn; /**< Gets what no hash type covers; 0 for the table's first. */
	uint8_t key_len;
	uint8_t hash_fn; /**< enum rte_rdma_rss_function. */
	uint8_t reserved[6];
};

/** Spread what is steered to this raw packet QP over others, or stop with NULL. No frame is lost.
 */
int rte_rdma_set_rss(struct rte_rdma_qp *qp, const struct rte_rdma_rss_conf *conf);
/** The context in force. Its pointers are valid until the next rte_rdma_set_rss(). */
int rte_rdma_query_rss(struct rte_rdma_qp *qp, struct rte_rdma_rss_conf *conf);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_STEERING_H */
