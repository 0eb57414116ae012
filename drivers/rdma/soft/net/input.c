/* SPDX-License-Identifier: BSD-3-Clause */

/* What the device answers, and what it learns, from frames that no QP takes. */

#include "group.h"
#include "neighbour.h"

#define ECHO_HEADERS_IPV4 24
#define ECHO_HEADERS_IPV6 44

void
net_send(struct soft_engine *engine, struct net_message *message)
{
	struct rte_mbuf *frame = soft_engine_alloc(engine);

	if (frame == NULL)
		return;
	message->from_mac = engine->dev->net->mac;
	frame->pkt_len = frame->data_len =
		net_message_write(message, rte_pktmbuf_mtod(frame, uint8_t *));
	soft_engine_send(engine, frame);
}

static void
reply(struct soft_engine *engine, const struct net_message *request, enum net_message_kind kind,
      const union rte_rdma_gid *from)
{
	struct net_message answer = *request;

	answer.kind = kind;
	answer.from = *from;
	answer.to = request->from;
	answer.to_mac = request->has_link_address ? request->link_address : request->from_mac;
	answer.solicited = true;
	/* The asker has no address yet: it checks that this one is free, and all must hear no. */
	if (rte_rdma_is_zero_gid(&request->from)) {
		answer.to = net_all_hosts(false);
		answer.to_mac = net_multicast_mac(&answer.to);
		answer.solicited = false;
	}
	net_send(engine, &answer);
}

static bool
on_solicit(struct soft_engine *engine, const struct net_message *message)
{
	bool ours = net_find_address(engine->dev->net, &message->subject, message->vlan) != NULL;

	if (message->has_link_address && !net_is_unspecified(&message->from))
		net_neighbour_learn(engine, &message->from, message->vlan, &message->link_address,
				    NET_OVERRIDES | (ours ? NET_CREATES | NET_CONFIRMS : 0));
	if (ours)
		reply(engine, message, NET_ADVERT, &message->subject);
	return ours;
}

static bool
on_advert(struct soft_engine *engine, const struct net_message *message)
{
	bool asked =
		net_neighbour_learn(engine, &message->subject, message->vlan,
				    message->has_link_address ? &message->link_address : NULL,
				    (message->overrides ? NET_OVERRIDES : NET_OVERHEARD) |
					    (message->solicited ? NET_CONFIRMS | NET_ANSWERS : 0));

	/* An application that shares the address may be waiting for the others. */
	return asked && message->solicited;
}

static bool
on_echo(struct soft_engine *engine, const struct net_message *message)
{
	uint32_t headers =
		rte_rdma_gid_is_ipv4(&message->to) ? ECHO_HEADERS_IPV4 : ECHO_HEADERS_IPV6;

	if (net_find_address(engine->dev->net, &message->to, message->vlan) == NULL)
		return false;
	if (headers + message->echo_length > engine->dev->link.mtu) {
		engine->counters[SOFT_C_OVERSIZE]++;
	} else if (!net_is_unspecified(&message->from)) {
		engine->counters[SOFT_C_PINGS]++;
		reply(engine, message, NET_ECHO, &message->to);
	}
	return true;
}

bool
soft_net_input(struct soft_engine *engine, const struct rte_mbuf *frame)
{
	const struct soft_dev *dev = engine->dev;
	struct net_message message;

	if (dev->link.ops->resolve != NULL)
		return false;
	net_message_read(rte_pktmbuf_mtod(frame, const uint8_t *), frame->data_len, &message);
	if (message.kind == NET_OTHER || (rte_is_unicast_ether_addr(&message.to_mac) &&
					  !rte_is_same_ether_addr(&message.to_mac, &dev->net->mac)))
		return false;
	/* Some ports echo our own frames. */
	if (net_find_address(dev->net, &message.from, message.vlan) != NULL &&
	    rte_is_same_ether_addr(&message.from_mac, &dev->net->mac))
		return false;
	switch (message.kind) {
	case NET_SOLICIT:
		return on_solicit(engine, &message);
	case NET_ADVERT:
		return on_advert(engine, &message);
	case NET_ECHO:
		return on_echo(engine, &message);
	case NET_QUERY:
		net_groups_query(engine, &message);
		return false;
	default:
		engine->counters[SOFT_C_MALFORMED]++;
		return false;
	}
}

void
soft_net_hint(struct soft_engine *engine, const struct roce_packet *packet, const uint8_t *frame)
{
	union rte_rdma_gid from = net_packet_source(packet);
	uint16_t vlan = net_vlan_of_tag(packet->vlan_tci);
	struct rte_ether_addr mac;

	memcpy(&mac, frame + RTE_ETHER_ADDR_LEN, sizeof(mac));
	if (engine->dev->link.ops->resolve == NULL && rte_is_valid_assigned_ether_addr(&mac) &&
	    net_next_hop(engine->dev, &from, vlan) == &from)
		net_neighbour_learn(engine, &from, vlan, &mac, NET_CREATES);
}

void
soft_net_tick(struct soft_engine *engine)
{
	net_neighbours_tick(engine);
	net_groups_tick(engine);
}
