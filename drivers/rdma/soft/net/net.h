/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_NET_H
#define SOFT_NET_NET_H

/**
 * @file
 * What the layers above need of the network: addresses, next hops and ready-made headers.
 *
 * The GID and P_Key tables change only while every engine is claimed, so an engine reads them
 * freely. Neighbours are shared by the engines, under a lock that only slow paths take. A call
 * that takes `io` runs in that claimed engine.
 */

#include <rte_ether.h>
#include <rte_ip.h>

#include <roce_wire.h>

#include "link/link.h"

#define SOFT_GID_TABLE_LEN 64
#define SOFT_PKEY_TABLE_LEN 64
#define SOFT_PERMANENT_NEIGHBOURS 4096
#define SOFT_NET_MAX_GROUPS 4096
/** Ethernet, VLAN, IPv6 and UDP, with room for the BTH and two words more. */
#define SOFT_PATH_HEADER_MAX 96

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
	uint32_t generation; /**< The `path_generation` when this was built. */
	rte_be16_t ipv4_sum; /**< One's complement sum of the IPv4 header above. */
	uint8_t l2_len;
	uint8_t header_len;
	uint8_t net;   /**< enum roce_net. */
	uint8_t reach; /**< enum soft_reach. */
};

/** An entry of the GID table. */
struct soft_address {
	union rte_rdma_gid gid;
	uint32_t ifindex;
	uint16_t vlan; /**< Or RTE_RDMA_NO_VLAN. */
	uint8_t gid_type;
	uint8_t prefix_len;
	bool in_use;
};

/** The layers above only read it. */
struct soft_net {
	struct soft_link *link;
	const struct soft_args *args;
	uint32_t path_generation;   /**< Atomic; never 0. A path of another must be built again. */
	unsigned int addresses_end; /**< No entry from here on is in use. */
	/** Non-zero for the last byte of every IP address or group that the device listens to. */
	uint8_t address_filter[256];
	uint16_t pkeys[SOFT_PKEY_TABLE_LEN];
	struct soft_address addresses[SOFT_GID_TABLE_LEN];
	struct rte_ether_addr mac;
	uint32_t route_changes; /**< The link's, at the last tick. */
	struct soft_io *control_io;
	struct net_neighbours *neighbours;
	struct net_groups *groups;
};

/** @param control_io Engine 0's, through which control calls send group reports. */
int soft_net_init(struct soft_net *net, struct soft_link *link, struct soft_io *control_io);
/** Also after a failed soft_net_init(). */
void soft_net_fini(struct soft_net *net);

/* With every engine claimed. */
int soft_net_add_gid(struct soft_net *net, const struct rte_rdma_gid_conf *conf);
void soft_net_del_gid(struct soft_net *net, uint16_t index);
void soft_net_set_pkey(struct soft_net *net, uint16_t index, uint16_t pkey);
/** The first QP joined a group, or the last left it. Calls nest. */
int soft_net_join(struct soft_net *net, const union rte_rdma_gid *address);
void soft_net_leave(struct soft_net *net, const union rte_rdma_gid *address);

/** Any thread: add a permanent neighbour, which holds on every VLAN; with no `mac`, remove it. */
int soft_net_set_neighbour(struct soft_net *net, const union rte_rdma_gid *address,
			   const uint8_t *mac);
/**
 * Find a route's next hop, or start looking for it.
 * @return 0, -EINPROGRESS, -EHOSTUNREACH or -ENETUNREACH.
 */
int soft_net_resolve(struct soft_net *net, struct soft_io *io, const struct soft_route *route,
		     struct rte_ether_addr *mac);
/** Due whenever `generation` is out of date, and on each pass while the reach is not LINK or SELF.
 */
void soft_net_build_path(struct soft_net *net, struct soft_io *io, const struct soft_route *route,
			 struct soft_path *path);
/** In an engine: whether a packet's destination and VLAN are those of one of our unicast GIDs. */
bool soft_net_is_local(const struct soft_net *net, const struct roce_packet *packet);
/** In an engine: whether the GID table holds this address, on any VLAN. */
bool soft_net_has_address(const struct soft_net *net, const union rte_rdma_gid *gid);
/** A verified packet for QP1 came in this frame; note its sender if that is unknown. */
void soft_net_hint(struct soft_net *net, struct soft_io *io, const struct roce_packet *packet,
		   const uint8_t *frame);
/**
 * Handle a contiguous frame that is not RoCE, if it is ARP, neighbour discovery, a ping or a query.
 * @return Whether it was for the device alone. The caller frees or passes on the mbuf.
 */
bool soft_net_input(struct soft_net *net, struct soft_io *io, const struct rte_mbuf *frame);
/** In engine 0, after the link's tick: repeat solicitations and reports, and age neighbours. */
void soft_net_tick(struct soft_net *net, struct soft_io *io);

static inline void
soft_packet_gids(const struct roce_packet *packet, union rte_rdma_gid *source,
		 union rte_rdma_gid *destination)
{
	if (packet->net == ROCE_NET_IPV4) {
		*source = *destination = (union rte_rdma_gid){.raw = {[10] = 0xff, 0xff}};
		memcpy(&source->raw[12], packet->l3 + offsetof(struct rte_ipv4_hdr, src_addr), 4);
		memcpy(&destination->raw[12], packet->l3 + offsetof(struct rte_ipv4_hdr, dst_addr),
		       4);
	} else {
		memcpy(source, packet->l3 + offsetof(struct rte_rdma_grh, sgid), sizeof(*source));
		memcpy(destination, packet->l3 + offsetof(struct rte_rdma_grh, dgid),
		       sizeof(*destination));
	}
}

/** Whether a frame could be for the device. It takes no lock, and errs only towards yes. */
static __rte_always_inline bool
soft_net_may_be_ours(const struct soft_net *net, const struct rte_mbuf *frame)
{
	enum {
		TYPE_AT = 12,
		TAG_LEN = 4,
		IPV4_LAST = 2 + 19,
		IPV6_LAST = 2 + 39
	};
	const uint8_t *type = rte_pktmbuf_mtod_offset(frame, const uint8_t *, TYPE_AT);
	uint32_t length = frame->data_len;

	if (unlikely(length <= TYPE_AT + TAG_LEN + IPV4_LAST))
		return true;
	if (likely(*(const unaligned_uint16_t *)type == RTE_BE16(RTE_ETHER_TYPE_IPV4)))
		return net->address_filter[type[IPV4_LAST]];
	if (roce_load16(type) == RTE_ETHER_TYPE_VLAN)
		type += TAG_LEN;
	if (roce_load16(type) == RTE_ETHER_TYPE_IPV4)
		return net->address_filter[type[IPV4_LAST]];
	if (roce_load16(type) == RTE_ETHER_TYPE_IPV6)
		return length <= TYPE_AT + TAG_LEN + IPV6_LAST ||
		       net->address_filter[type[IPV6_LAST]];
	return roce_load16(type) == RTE_ETHER_TYPE_ARP || roce_load16(type) == ROCE_V1_ETHER_TYPE;
}

#endif /* SOFT_NET_NET_H */
