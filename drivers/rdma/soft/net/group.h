/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_GROUP_H
#define SOFT_NET_GROUP_H

/**
 * @file
 * Multicast groups: the link's filters, and the IGMP and MLD reports that switches listen for.
 */

#include "net/address.h"

struct net_groups *net_groups_create(void);
void net_groups_free(struct net_groups *groups);
/** With every engine claimed: report all groups again, as there is a new place to report them. */
void net_groups_announce(struct net_groups *groups);
void net_groups_query(struct soft_net *net, const struct soft_io *io,
		      const struct net_message *query);
void net_groups_tick(struct soft_net *net, struct soft_io *io);

#endif /* SOFT_NET_GROUP_H */
