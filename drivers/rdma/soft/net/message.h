/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_NET_MESSAGE_H
#define SOFT_NET_MESSAGE_H

/**
 * @file
 * The wire formats of ARP, neighbour discovery, ping, IGMP and MLD, as one kind of message for both
 * IP versions. No state.
 */

#include <rte_ether.h>
#include <rte_rdma_cache.h>

/** The longest frame that net_message_write() makes, an echo's payload aside. */
#define NET_MESSAGE_MAX 128
#define NET_HOP_LIMIT 64

enum net_message_kind {
	NET_OTHER,     /**< None of the following. */
	NET_MALFORMED, /**< One of them, but cut short, wrongly summed or against its rules. */
	NET_SOLICIT,   /**< Who has `subject`? */
	NET_ADVERT,    /**< `subject` is at `link_address`. */
	NET_ECHO,      /**< Read as a request, written as the reply. */
	NET_QUERY,     /**< Who is in the group `subject`, or in any if that is unspecified? */
	NET_JOIN,      /**< This and the next two are only written. */
	NET_MEMBER,
	NET_LEAVE,
};

struct net_message {
	enum net_message_kind kind;
	union rte_rdma_gid from, to, subject; /**< `from` tells the IP version. */
	struct rte_ether_addr from_mac, to_mac;
	struct rte_ether_addr link_address; /**< The sender's, as the message states it. */
	bool has_link_address;
	bool solicited;	       /**< An advertisement that proves the way there and back. */
	bool overrides;	       /**< An advertisement that may replace a known MAC. */
	bool old_version;      /**< IGMP 1 or 2, MLD 1. */
	uint16_t vlan;	       /**< Or RTE_RDMA_NO_VLAN. */
	uint32_t max_delay_ms; /**< For the report that a query asks for. */
	const uint8_t *echo;   /**< From the identifier on. */
	uint32_t echo_length;
};

struct net_ip {
	const union rte_rdma_gid *from, *to;
	uint8_t protocol, hop_limit, traffic_class;
	uint32_t flow_label;
};

/** Of a malformed message only `kind` counts. `message->echo` points into the frame. */
void net_message_read(const uint8_t *frame, uint32_t length, struct net_message *message);
/** Reports find their own destination. `link_address` is `from_mac`. @return The frame's length. */
uint32_t net_message_write(const struct net_message *given, uint8_t *frame);

/** Write an Ethernet header, tagged unless `tci` is negative. @return Where it ends. */
uint8_t *net_write_ethernet(uint8_t *frame, const struct rte_ether_addr *to,
			    const struct rte_ether_addr *from, int tci, uint16_t ether_type);
/** Likewise an IP header or a GRH, over zeroes, without its length and checksum. */
uint8_t *net_write_ip(uint8_t *bytes, bool ipv4, const struct net_ip *ip);

/** 0.0.0.0 or :: */
bool net_is_unspecified(const union rte_rdma_gid *address);
/** The link-local address that belongs to a MAC. */
union rte_rdma_gid net_link_local(const struct rte_ether_addr *mac);
/** The group in which neighbour discovery asks for an IPv6 address. */
union rte_rdma_gid net_solicited_node(const union rte_rdma_gid *address);
/** 224.0.0.1 or ff02::1 */
union rte_rdma_gid net_all_hosts(bool ipv4);
struct rte_ether_addr net_multicast_mac(const union rte_rdma_gid *group);

static inline uint16_t
net_vlan_of_tag(uint16_t tci)
{
	return (tci & 0xfff) != 0 ? tci & 0xfff : RTE_RDMA_NO_VLAN;
}

static inline bool
net_same_address(const union rte_rdma_gid *one, const union rte_rdma_gid *other)
{
	return one->global.interface_id == other->global.interface_id &&
	       one->global.subnet_prefix == other->global.subnet_prefix;
}

#endif /* SOFT_NET_MESSAGE_H */
