/* SPDX-License-Identifier: BSD-3-Clause */

/* From a destination to its next hop, and to the headers that every frame for it starts with. */

#include <netinet/in.h>

#include "net/internal.h"

#define UDP_HEADER_LEN 8
#define PRIORITY_SHIFT 13

static bool
in_prefix(const union rte_rdma_gid *address, const union rte_rdma_gid *prefix, unsigned int bits)
{
	unsigned int bytes = bits / 8;

	return rte_rdma_gid_is_ipv4(address) == rte_rdma_gid_is_ipv4(prefix) &&
	       memcmp(address, prefix, bytes) == 0 &&
	       (bits % 8 == 0 || (address->raw[bytes] ^ prefix->raw[bytes]) >> (8 - bits % 8) == 0);
}

/* The length of the longest own prefix on this VLAN that holds the address, or -1. */
static int
on_link_bits(const struct soft_net *net, const union rte_rdma_gid *address, uint16_t vlan)
{
	int longest = -1;

	if (rte_rdma_gid_is_link_local(address))
		return 128;
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct soft_address *own = &net->addresses[i];

		if (own->in_use && own->vlan == vlan && own->prefix_len > longest &&
		    in_prefix(address, &own->gid, own->prefix_len))
			longest = own->prefix_len;
	}
	return longest;
}

/* The host or gateway that frames for `to` are handed to, or NULL if there is no route. */
static const union rte_rdma_gid *
next_hop(const struct soft_net *net, const union rte_rdma_gid *to, uint16_t vlan)
{
	const struct soft_args_list *routes = &net->args->routes;
	int own_bits = on_link_bits(net, to, vlan);
	const union rte_rdma_gid *hop = own_bits >= 0 ? to : NULL;
	/* The longer prefix wins; then the link itself, then a gateway on this VLAN. */
	int best = own_bits > 0 ? 2 * own_bits + 1 : -1;

	for (uint32_t i = 0; i < routes->count; i++) {
		const struct soft_args_address *route = &routes->items[i];
		int score;

		if (!in_prefix(to, &route->address, route->prefix_len))
			continue;
		score = 2 * route->prefix_len + (on_link_bits(net, &route->gateway, vlan) >= 0);
		if (score > best) {
			best = score;
			hop = &route->gateway;
		}
	}
	return hop;
}

/* RoCE v1 hosts may have no IP stack at all: their default GID spells out the MAC. */
static bool
read_mac_from_gid(const union rte_rdma_gid *gid, struct rte_ether_addr *mac)
{
	const uint8_t *b = gid->raw;
	struct rte_ether_addr spelled = {{b[8] ^ 2, b[9], b[10], b[13], b[14], b[15]}};
	union rte_rdma_gid link_local = net_link_local(&spelled);

	if (!net_same_address(gid, &link_local))
		return false;
	*mac = spelled;
	return true;
}

int
soft_net_resolve(struct soft_net *net, struct soft_io *io, const struct soft_route *route,
		 struct rte_ether_addr *mac)
{
	uint16_t vlan = net_vlan_of_tag(route->vlan_id);
	const union rte_rdma_gid *hop;

	if (net_find_address(net, &route->dgid, vlan) != NULL) {
		*mac = net->mac;
		return 0;
	}
	/* An address that was removed may be another host's by now. */
	if (net_find_address(net, &route->sgid, vlan) == NULL)
		return -ENETUNREACH;
	if (route->fixed_dmac) {
		memcpy(mac, route->dmac, sizeof(*mac));
		return 0;
	}
	if (rte_rdma_gid_is_multicast(&route->dgid)) {
		*mac = net_multicast_mac(&route->dgid);
		return 0;
	}
	if (net_neighbour_find_permanent(net, &route->dgid, mac))
		return 0;
	if (net->link->ops->kernel != NULL)
		return net->link->ops->kernel->resolve(net->link, &route->sgid, &route->dgid,
						       mac->addr_bytes);
	if (route->net == ROCE_NET_V1 && read_mac_from_gid(&route->dgid, mac))
		return 0;
	hop = route->net == ROCE_NET_V1 ? &route->dgid : next_hop(net, &route->dgid, vlan);
	if (hop == NULL || rte_rdma_gid_is_ipv4(hop) != rte_rdma_gid_is_ipv4(&route->sgid))
		return -ENETUNREACH;
	return net_neighbour_resolve(net, io, &route->sgid, hop, vlan, mac);
}

static void
write_header(const struct soft_net *net, const struct soft_route *route,
	     const struct rte_ether_addr *to, struct soft_path *path)
{
	static const uint16_t ether_types[] = {
		[ROCE_NET_V1] = ROCE_V1_ETHER_TYPE,
		[ROCE_NET_IPV4] = RTE_ETHER_TYPE_IPV4,
		[ROCE_NET_IPV6] = RTE_ETHER_TYPE_IPV6,
	};
	uint8_t priority = route->priority != 0 ? route->priority & 7 : net->args->priority;
	bool tagged = route->tagged || route->vlan_id != 0 || net->args->priority != 0;
	const struct net_ip ip = {&route->sgid,
				  &route->dgid,
				  route->net == ROCE_NET_V1 ? ROCE_V1_NEXT_HEADER : IPPROTO_UDP,
				  route->hop_limit != 0 ? route->hop_limit : NET_HOP_LIMIT,
				  route->traffic_class,
				  route->flow_label};
	const bool ipv4 = route->net == ROCE_NET_IPV4;
	uint8_t *end;

	memset(path->header, 0, sizeof(path->header));
	end = net_write_ethernet(path->header, to, &net->mac,
				 tagged ? priority << PRIORITY_SHIFT | route->vlan_id : -1,
				 ether_types[route->net]);
	path->l2_len = end - path->header;
	end = net_write_ip(end, ipv4, &ip);
	path->ipv4_sum =
		ipv4 ? rte_raw_cksum(path->header + path->l2_len, sizeof(struct rte_ipv4_hdr)) : 0;
	if (route->net != ROCE_NET_V1) {
		roce_store16(end, route->udp_source_port);
		roce_store16(end + 2, ROCE_UDP_PORT);
		end += UDP_HEADER_LEN;
	}
	path->header_len = end - path->header;
	path->net = route->net;
}

void
soft_net_build_path(struct soft_net *net, struct soft_io *io, const struct soft_route *route,
		    struct soft_path *path)
{
	struct rte_ether_addr mac = {0};
	int error;

	/* Read first: a change that comes during the search must make this path out of date. */
	path->generation = __atomic_load_n(&net->path_generation, __ATOMIC_ACQUIRE);
	error = soft_net_resolve(net, io, route, &mac);
	if (error != 0)
		path->reach = error == -EINPROGRESS ? SOFT_REACH_PENDING : SOFT_REACH_NONE;
	else if (net->link->shared_addresses ||
		 net_find_address(net, &route->dgid, net_vlan_of_tag(route->vlan_id)) == NULL)
		path->reach = SOFT_REACH_LINK;
	else
		path->reach = SOFT_REACH_SELF;
	write_header(net, route, &mac, path);
}

void
soft_net_hint(struct soft_net *net, struct soft_io *io, const struct roce_packet *packet,
	      const uint8_t *frame)
{
	uint16_t vlan = net_vlan_of_tag(packet->vlan_tci);
	union rte_rdma_gid from, to;
	struct rte_ether_addr mac;

	soft_packet_gids(packet, &from, &to);
	memcpy(&mac, frame + RTE_ETHER_ADDR_LEN, sizeof(mac));
	if (net->link->ops->kernel == NULL && rte_is_valid_assigned_ether_addr(&mac) &&
	    next_hop(net, &from, vlan) == &from)
		net_neighbour_learn(net, io, &from, vlan, &mac, NET_CREATES);
}
