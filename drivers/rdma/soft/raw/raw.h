/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RAW_H
#define RAW_H

/**
 * @file
 * Steering rules and RSS contexts. Every engine reads them; they change only while all are claimed.
 */

#include <roce_flow.h>

#include "soft_raw.h"

#define RAW_BUCKET_BITS 8
#define RAW_MAC_LEN 6
#define RAW_ETHER_LEN 14
#define RAW_MAX_CROWDED 64

struct raw_rule {
	struct rte_rdma_flow base;
	LIST_ENTRY(raw_rule) link;
	struct soft_qp *qp;
	uint64_t mac;
	uint16_t vlan_id; /**< 0 for untagged. */
	bool by_vlan;
};

LIST_HEAD(raw_rules, raw_rule);

/** An engine's own, but all read `waits`. */
struct raw_delay {
	bool waits; /**< For one of `crowded`. */
	uint64_t
		until __rte_cache_aligned; /**< It waits no longer for engines that nobody polls. */
	uint32_t nb_crowded;
	/** Its QPs that may have no room for the next bursts. */
	struct raw_crowded {
		uint64_t until;
		uint32_t qpn;
		uint32_t tail; /**< Of its receive queue, when the wait ended. */
	} crowded[RAW_MAX_CROWDED];
} __rte_cache_aligned;

struct soft_raw {
	struct raw_rules by_mac[1 << RAW_BUCKET_BITS];
	struct raw_rules all_multicast;
	struct raw_rules promiscuous;
	uint32_t nb_rules;
	bool has_delays; /**< A rule has led to a QP with RTE_RDMA_QP_DELAY_DROP. */
	struct raw_delay delays[RTE_RDMA_MAX_ENGINES];
};

/** The RSS context of an indirection QP. */
struct soft_raw_qp {
	struct roce_flow_hasher hasher;
	uint32_t types;
	uint32_t mask;
	struct soft_qp *default_qp;
	struct soft_qp *table[]; /**< Then as many entries for UDP. */
};

/** A MAC address as a number, in any byte order. */
static inline uint64_t
raw_mac_key(const uint8_t *mac)
{
	uint32_t first;
	uint16_t rest;

	memcpy(&first, mac, sizeof(first));
	memcpy(&rest, mac + sizeof(first), sizeof(rest));
	return (uint64_t)rest << 32 | first;
}

static inline struct raw_rules *
raw_bucket(struct soft_raw *raw, uint64_t mac)
{
	return &raw->by_mac[mac * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RAW_BUCKET_BITS)];
}

/** After a delivery to a QP with RTE_RDMA_QP_DELAY_DROP. */
void raw_delay_note(struct soft_qp *qp);
/** Fill in the IPv4 checksum, the TCP or UDP one, or both, of a contiguous frame that has them. */
void raw_fill_checksums(struct rte_mbuf *frame, bool ip, bool l4);
/** The RTE_MBUF_F_RX_*_CKSUM_* flags for a frame, whose headers are parsed at `start`. */
uint64_t raw_verify_checksums(const struct rte_mbuf *frame, const uint8_t *start,
			      const struct roce_flow *flow);

#endif /* RAW_H */
