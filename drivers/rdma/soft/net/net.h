/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_NET_H
#define SOFT_NET_NET_H

/**
 * @file
 * What the parts of the network layer share. The transport sees only soft_net.h.
 */

#include "message.h"
#include "soft.h"

#define NET_MS UINT64_C(1000000)
#define NET_SECOND (1000 * NET_MS)

/** An entry of the GID table. */
struct net_address {
	union rte_rdma_gid gid;
	uint32_t ifindex;
	uint16_t vlan; /**< Or RTE_RDMA_NO_VLAN. */
	uint8_t gid_type;
	uint8_t prefix_len;
	bool in_use;
};

struct soft_net {
	struct net_address addresses[SOFT_GID_TABLE_LEN];
	unsigned int addresses_end; /**< No entry from here on is in use. */
	struct rte_ether_addr mac;
	struct net_neighbours *neighbours;
	struct net_groups *groups;
};

static inline uint16_t
net_vlan_of_tag(uint16_t tci)
{
	return (tci & 0xfff) != 0 ? tci & 0xfff : RTE_RDMA_NO_VLAN;
}

/** The first entry with this address on this VLAN, or NULL. */
const struct net_address *net_find_address(const struct soft_net *net,
					   const union rte_rdma_gid *gid, uint16_t vlan);
/** The source address of a packet. */
union rte_rdma_gid net_packet_source(const struct roce_packet *packet);
/** The host or gateway that frames for `to` are handed to, or NULL if there is no route. */
const union rte_rdma_gid *net_next_hop(const struct soft_dev *dev, const union rte_rdma_gid *to,
				       uint16_t vlan);
/** Inside an engine: send a message from the device's MAC. */
void net_send(struct soft_engine *engine, struct net_message *message);

#endif /* SOFT_NET_NET_H */
