/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_ADDRESS_H
#define SOFT_NET_ADDRESS_H

/**
 * @file
 * The device's own addresses: looking them up, and sending from them.
 */

#include "net/message.h"
#include "net/net.h"

#define NET_MS UINT64_C(1000000)
#define NET_SECOND (1000 * NET_MS)

static inline uint16_t
net_vlan_of_tag(uint16_t tci)
{
	return (tci & 0xfff) != 0 ? tci & 0xfff : RTE_RDMA_NO_VLAN;
}

/** The first entry with this address on this VLAN, or NULL. */
const struct soft_address *net_find_address(const struct soft_net *net,
					    const union rte_rdma_gid *gid, uint16_t vlan);
/** Send a message from the device's MAC. */
void net_send(const struct soft_net *net, struct soft_io *io, struct net_message *message);

#endif /* SOFT_NET_ADDRESS_H */
