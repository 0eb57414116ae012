/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_GROUP_H
#define SOFT_ROCE_GROUP_H

/**
 * @file
 * A multicast group and the QPs attached to it. It changes only while every engine is claimed.
 */

#include <rte_jhash.h>

#include "roce/qp.h"

struct soft_group {
	struct soft_entry entry;
	union rte_rdma_gid gid;
	uint32_t nb_qps;
	struct soft_qp **qps;
};

static inline uint32_t
soft_gid_hash(const union rte_rdma_gid *gid)
{
	uint32_t words[4];

	memcpy(words, gid, sizeof(words));
	return rte_jhash_32b(words, RTE_DIM(words), 0);
}

static inline struct soft_group *
soft_group_find(const struct soft_tables *tables, const union rte_rdma_gid *gid)
{
	const uint32_t id = soft_gid_hash(gid);
	struct soft_probe probe = soft_table_probe(tables, SOFT_GROUPS, id);

	for (struct soft_entry *entry; (entry = soft_probe_next(&probe)) != NULL;) {
		struct soft_group *group = (struct soft_group *)entry;

		if (entry->id == id && memcmp(&group->gid, gid, sizeof(*gid)) == 0)
			return group;
	}
	return NULL;
}

/** The group that a packet is for, or NULL. */
static inline const struct soft_group *
soft_group_of(const struct soft_tables *tables, const struct roce_packet *packet)
{
	union rte_rdma_gid source, destination;

	if (roce_packet_qpn(packet) != RTE_RDMA_MULTICAST_QPN)
		return NULL;
	soft_packet_gids(packet, &source, &destination);
	return soft_group_find(tables, &destination);
}

#endif /* SOFT_ROCE_GROUP_H */
