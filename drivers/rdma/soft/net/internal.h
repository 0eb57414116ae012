/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_INTERNAL_H
#define SOFT_NET_INTERNAL_H

/**
 * @file
 * What the files of this layer need of each other.
 */

#include "net/message.h"
#include "net/net.h"

/* The device's own addresses: looking them up, and sending from them. */
#define NET_MS UINT64_C(1000000)
#define NET_SECOND (1000 * NET_MS)

/** The first entry with this address on this VLAN, or NULL. */
const struct soft_address *net_find_address(const struct soft_net *net,
					    const union rte_rdma_gid *gid, uint16_t vlan);
/** Send a message from the device's MAC. */
void net_send(const struct soft_net *net, struct soft_io *io, struct net_message *message);

/* The MACs of next hops. Calls take the table's lock. */
/** How far a statement about a neighbour's MAC is believed. */
enum net_evidence {
	NET_OVERHEARD = 0,	/**< It only updates an entry that has no MAC. */
	NET_CREATES = 1 << 0,	/**< The neighbour is talking to us. */
	NET_OVERRIDES = 1 << 1, /**< It replaces the MAC of an entry that is not in use. */
	NET_CONFIRMS = 1 << 2,	/**< It needs no check for a while. */
	NET_SOLICITED = 1 << 3, /**< It has the form of a reply to a solicitation of ours. */
};

struct net_neighbours *net_neighbours_create(void);
/** Any thread: make every engine build a path again before its next use. */
void net_paths_changed(struct soft_net *net);
bool net_neighbour_find_permanent(struct soft_net *net, const union rte_rdma_gid *address,
				  struct rte_ether_addr *mac);
/** Ask, as `source`, if need be. @return 0, -EINPROGRESS or -EHOSTUNREACH. */
int net_neighbour_resolve(struct soft_net *net, struct soft_io *io,
			  const union rte_rdma_gid *source, const union rte_rdma_gid *address,
			  uint16_t vlan, struct rte_ether_addr *mac);
/** `mac` is NULL for the one that is known. @return Whether we were asking for it. */
bool net_neighbour_learn(struct soft_net *net, struct soft_io *io,
			 const union rte_rdma_gid *address, uint16_t vlan,
			 const struct rte_ether_addr *mac, unsigned int evidence);
void net_neighbours_tick(struct soft_net *net, struct soft_io *io);

/* Multicast groups: the link's filters, and the IGMP and MLD reports that switches listen for. */
struct net_groups *net_groups_create(void);
/** With every engine claimed: report all groups again, as there is a new place to report them. */
void net_groups_announce(struct net_groups *groups);
void net_groups_query(struct soft_net *net, const struct soft_io *io,
		      const struct net_message *query);
void net_groups_tick(struct soft_net *net, struct soft_io *io);

#endif /* SOFT_NET_INTERNAL_H */
