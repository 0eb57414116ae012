/* SPDX-License-Identifier: BSD-3-Clause */

#include "net/internal.h"

const struct soft_address *
net_find_address(const struct soft_net *net, const union rte_rdma_gid *gid, uint16_t vlan)
{
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct soft_address *address = &net->addresses[i];

		if (net_same_address(&address->gid, gid) && address->vlan == vlan &&
		    address->in_use)
			return address;
	}
	return NULL;
}

bool
soft_net_has_address(const struct soft_net *net, const union rte_rdma_gid *gid)
{
	for (unsigned int i = 0; i < net->addresses_end; i++)
		if (net->addresses[i].in_use && net_same_address(&net->addresses[i].gid, gid))
			return true;
	return false;
}

bool
soft_net_is_local(const struct soft_net *net, const struct roce_packet *packet)
{
	uint8_t type =
		packet->net == ROCE_NET_V1 ? RTE_RDMA_GID_TYPE_ROCE_V1 : RTE_RDMA_GID_TYPE_ROCE_V2;
	uint16_t vlan = net_vlan_of_tag(packet->vlan_tci);
	union rte_rdma_gid from, to;

	soft_packet_gids(packet, &from, &to);
	if (packet->net == ROCE_NET_IPV6 && rte_rdma_gid_is_ipv4(&to))
		return false;
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct soft_address *address = &net->addresses[i];

		if (net_same_address(&address->gid, &to) && address->vlan == vlan &&
		    address->gid_type == type && address->in_use)
			return true;
	}
	return false;
}

void
net_send(const struct soft_net *net, struct soft_io *io, struct net_message *message)
{
	struct rte_mbuf *frame = soft_io_alloc(io, 0);

	if (frame == NULL)
		return;
	message->from_mac = net->mac;
	frame->pkt_len = frame->data_len =
		net_message_write(message, rte_pktmbuf_mtod(frame, uint8_t *));
	soft_io_send(io, frame);
}
