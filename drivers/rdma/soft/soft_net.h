/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_H
#define SOFT_NET_H

/**
 * @file
 * What the transport needs of the network below it: addresses, next hops and ready-made headers.
 *
 * The GID and P_Key tables change only while every engine is claimed, so an engine reads them
 * freely. Neighbours are shared by the engines, under a lock that only slow paths take.
 */

#include <roce_wire.h>

#include "soft_link.h"

#define SOFT_GID_TABLE_LEN 64
#define SOFT_PKEY_TABLE_LEN 64
#define SOFT_PERMANENT_NEIGHBOURS 4096
#define SOFT_NET_MAX_GROUPS 4096
#define SOFT_PATH_HEADER_MAX 80 /**< Ethernet, VLAN, IPv6 and UDP, in whole vectors. */

/** Where frames are to go. It is a plain value, so that engines can share it. */
struct soft_route {
	union rte_rdma_gid sgid;
	union rte_rdma_gid dgid;
	uint32_t flow_label;
	uint32_t rate_mbps; /**< The static rate, or 0. */
	uint16_t vlan_id;   /**< 0 if untagged. */
	uint16_t udp_source_port;
	uint8_t dmac[6];
	bool fixed_dmac;
	bool tagged; /**< Carry a VLAN tag, even for VLAN 0. */
	uint8_t net; /**< enum roce_net. */
	uint8_t priority;
	uint8_t traffic_class; /**< With the ECN bits. */
	uint8_t hop_limit;
};

enum soft_reach {
	SOFT_REACH_LINK,    /**< Hand frames to the link. */
	SOFT_REACH_SELF,    /**< The destination is one of the device's own addresses. */
	SOFT_REACH_PENDING, /**< The next hop is being looked for. */
	SOFT_REACH_NONE,    /**< It was not found, or there is no route. */
};

/** A route as one engine sends on it. */
struct soft_path {
	/** Ethernet through UDP or the GRH, with length, id and checksum fields zero. Valid for any
	 * reach. */
	uint8_t header[SOFT_PATH_HEADER_MAX] __rte_aligned(16);
	uint32_t generation; /**< The device's `path_generation` when this was built. */
	uint16_t ipv4_sum;   /**< One's complement sum of the IPv4 header above, as a host-order
				number. */
	uint8_t l2_len;
	uint8_t header_len;
	uint8_t net;   /**< enum roce_net. */
	uint8_t reach; /**< enum soft_reach. */
};

/** Set up `dev->net`, the tables, `dev->pkeys` and `dev->address_filter`. The link is open. */
int soft_net_init(struct soft_dev *dev, const struct soft_args *args);
void soft_net_free(struct soft_dev *dev);
/** Add a GID at `conf->index`. The caller has claimed every engine, or the device is not registered
 * yet. */
int soft_net_add_gid(struct soft_dev *dev, const struct rte_rdma_gid_conf *conf);

/** Make every engine rebuild a path before its next use. Any thread may call it. */
void soft_net_paths_changed(struct soft_dev *dev);
/**
 * Inside an engine: build a path, and start looking for its next hop if need be. It is called
 * whenever `generation` is out of date, and on each pass while the reach is not LINK or SELF.
 */
void soft_net_build_path(struct soft_engine *engine, const struct soft_route *route,
			 struct soft_path *path);
/** Inside an engine: whether a packet's destination and VLAN are those of one of our unicast GIDs.
 */
bool soft_net_is_local(const struct soft_dev *dev, const struct roce_packet *packet);
/** Inside an engine: a verified packet for QP1 came in this frame; note its sender if that is
 * unknown. */
void soft_net_hint(struct soft_engine *engine, const struct roce_packet *packet,
		   const uint8_t *frame);
/**
 * Inside an engine: look at a contiguous frame that is not RoCE, and answer with
 * soft_engine_send() if it is ARP, neighbour discovery, a ping or a group query.
 * @return Whether it was for the device alone. The caller frees or passes on the mbuf.
 */
bool soft_net_input(struct soft_engine *engine, const struct rte_mbuf *frame);
/** Inside engine 0, ten times a second: repeat solicitations and reports, and age neighbours. */
void soft_net_tick(struct soft_engine *engine);
/** With every engine claimed: the first QP joined a group, or the last left it. */
int soft_net_join(struct soft_dev *dev, const union rte_rdma_gid *group, bool on);

/* Driver operations, as in struct rte_rdma_dev_ops. They claim the engines where they need to. */
int soft_op_query_gid(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index,
		      struct rte_rdma_gid_attr *attr);
int soft_op_query_pkey(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index, uint16_t *pkey);
int soft_op_add_gid(struct rte_rdma_dev *rdma, uint8_t port, const struct rte_rdma_gid_conf *conf);
int soft_op_del_gid(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index);
int soft_op_set_pkey(struct rte_rdma_dev *rdma, uint8_t port, uint16_t index, uint16_t pkey);
int soft_op_set_neighbour(struct rte_rdma_dev *rdma, uint8_t port, const union rte_rdma_gid *gid,
			  const uint8_t *mac);
int soft_op_resolve_path(struct rte_rdma_dev *rdma, const struct rte_rdma_gid_attr *sgid,
			 struct rte_rdma_ah_attr *attr);

#endif /* SOFT_NET_H */
