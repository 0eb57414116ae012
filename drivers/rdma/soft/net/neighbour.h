/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_NEIGHBOUR_H
#define SOFT_NET_NEIGHBOUR_H

/**
 * @file
 * The MACs of next hops. Calls take the table's lock.
 */

#include "net/address.h"

/** How far a statement about a neighbour's MAC is believed. */
enum net_evidence {
	NET_OVERHEARD = 0,	/**< It only updates an entry that has no MAC. */
	NET_CREATES = 1 << 0,	/**< The neighbour is talking to us. */
	NET_OVERRIDES = 1 << 1, /**< It replaces the MAC of an entry that is not in use. */
	NET_CONFIRMS = 1 << 2,	/**< It needs no check for a while. */
	NET_SOLICITED = 1 << 3, /**< It has the form of a reply to a solicitation of ours. */
};

struct net_neighbours *net_neighbours_create(void);
void net_neighbours_free(struct net_neighbours *table);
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

#endif /* SOFT_NET_NEIGHBOUR_H */
