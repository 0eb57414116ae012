/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_GROUP_H
#define SOFT_NET_GROUP_H

/**
 * @file
 * Multicast groups: the link's filters, and the IGMP and MLD reports that switches listen for.
 */

#include "net.h"

struct net_groups *net_groups_create(void);
void net_groups_free(struct net_groups *groups);
/** With every engine claimed. Calls nest. */
int net_group_join(struct soft_dev *dev, const union rte_rdma_gid *address);
void net_group_leave(struct soft_dev *dev, const union rte_rdma_gid *address);
/** With every engine claimed: report all groups again, as there is a new place to report them. */
void net_groups_announce(struct net_groups *groups);
/** Inside an engine. */
void net_groups_query(struct soft_engine *engine, const struct net_message *query);
void net_groups_tick(struct soft_engine *engine);

#endif /* SOFT_NET_GROUP_H */
