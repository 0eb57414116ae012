/* SPDX-License-Identifier: BSD-3-Clause */

/* The device's own addresses and partitions: its GID and P_Key tables. */

#include <stdlib.h>

#include "group.h"
#include "neighbour.h"

#define LINK_LOCAL_PREFIX_LEN 64
#define IPV4_SOURCE 12
#define IPV4_DESTINATION 16
#define GRH_SOURCE 8
#define GRH_DESTINATION 24

const struct net_address *
net_find_address(const struct soft_net *net, const union rte_rdma_gid *gid, uint16_t vlan)
{
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct net_address *address = &net->addresses[i];

		if (net_same_address(&address->gid, gid) && address->vlan == vlan &&
		    address->in_use)
			return address;
	}
	return NULL;
}

static inline union rte_rdma_gid
packet_address(const struct roce_packet *packet, size_t in_ipv4, size_t in_grh)
{
	union rte_rdma_gid gid = {.raw = {[10] = 0xff, 0xff}};

	if (packet->net == ROCE_NET_IPV4)
		memcpy(&gid.raw[12], packet->l3 + in_ipv4, 4);
	else
		memcpy(&gid, packet->l3 + in_grh, sizeof(gid));
	return gid;
}

union rte_rdma_gid
net_packet_source(const struct roce_packet *packet)
{
	return packet_address(packet, IPV4_SOURCE, GRH_SOURCE);
}

bool
soft_net_is_local(const struct soft_dev *dev, const struct roce_packet *packet)
{
	union rte_rdma_gid to = packet_address(packet, IPV4_DESTINATION, GRH_DESTINATION);
	uint8_t type =
		packet->net == ROCE_NET_V1 ? RTE_RDMA_GID_TYPE_ROCE_V1 : RTE_RDMA_GID_TYPE_ROCE_V2;
	uint16_t vlan = net_vlan_of_tag(packet->vlan_tci);
	const struct soft_net *net = dev->net;

	if (packet->net == ROCE_NET_IPV6 && rte_rdma_gid_is_ipv4(&to))
		return false;
	for (unsigned int i = 0; i < net->addresses_end; i++) {
		const struct net_address *address = &net->addresses[i];

		if (net_same_address(&address->gid, &to) && address->vlan == vlan &&
		    address->gid_type == type && address->in_use)
			return true;
	}
	return false;
}

static bool
is_discovered(const struct soft_dev *dev, const union rte_rdma_gid *gid)
{
	return dev->link.ops->resolve == NULL && !rte_rdma_gid_is_ipv4(gid);
}

int
soft_net_add_gid(struct soft_dev *dev, const struct rte_rdma_gid_conf *conf)
{
	union rte_rdma_gid group = net_solicited_node(&conf->gid);
	struct soft_net *net = dev->net;

	if (conf->index >= SOFT_GID_TABLE_LEN || net->addresses[conf->index].in_use)
		return RTE_RDMA_REFUSE(EINVAL, "GID index %u is not a free one below %u",
				       conf->index, SOFT_GID_TABLE_LEN);
	if (is_discovered(dev, &conf->gid)) {
		int result = net_group_join(dev, &group);

		if (result != 0)
			return result;
	}
	net->addresses[conf->index] = (struct net_address){
		.gid = conf->gid,
		.ifindex = conf->ifindex,
		.vlan = conf->vlan_id == 0 ? RTE_RDMA_NO_VLAN : conf->vlan_id,
		.gid_type = conf->gid_type,
		.prefix_len = conf->prefix_len,
		.in_use = true,
	};
	net->addresses_end = RTE_MAX(net->addresses_end, conf->index + 1u);
	dev->address_filter[conf->gid.raw[15]] = 1;
	net_groups_announce(net->groups);
	soft_net_paths_changed(dev);
	return 0;
}

static int
append_address(struct soft_dev *dev, const struct soft_args_address *address, uint8_t gid_type)
{
	struct rte_rdma_gid_conf conf = {
		.index = dev->net->addresses_end,
		.vlan_id = address->vlan_id,
		.gid = address->address,
		.gid_type = gid_type,
		.prefix_len = address->prefix_len,
	};

	return soft_net_add_gid(dev, &conf);
}

/* The given addresses in their order, and then the link-local one if IPv4 alone will not do. */
static int
append_addresses(struct soft_dev *dev, const struct soft_args *args, uint8_t gid_type)
{
	struct soft_args_address link_local = {
		.address = net_link_local(&dev->net->mac),
		.vlan_id = args->vlan_id,
		.prefix_len = LINK_LOCAL_PREFIX_LEN,
	};
	bool needed = gid_type == RTE_RDMA_GID_TYPE_ROCE_V1 || args->addresses.count == 0;
	bool given = false;

	for (uint32_t i = 0; i < args->addresses.count; i++) {
		const struct soft_args_address *address = &args->addresses.items[i];
		int result = append_address(dev, address, gid_type);

		if (result != 0)
			return result;
		needed |= !rte_rdma_gid_is_ipv4(&address->address);
		given |= net_same_address(&address->address, &link_local.address);
	}
	return needed && !given ? append_address(dev, &link_local, gid_type) : 0;
}

static int
fill_tables(struct soft_dev *dev, const struct soft_args *args)
{
	const struct soft_args_list *neighbours = &args->neighbours;
	int result = 0;

	dev->pkeys[0] = RTE_RDMA_DEFAULT_PKEY;
	memcpy(&dev->pkeys[1], args->pkeys, args->nb_pkeys * sizeof(*args->pkeys));
	for (uint32_t i = 0; result == 0 && i < neighbours->count; i++)
		result = net_neighbour_set(dev, &neighbours->items[i].address,
					   neighbours->items[i].mac);
	if (result == 0 && dev->link.ops->add_addresses != NULL)
		return dev->link.ops->add_addresses(dev);
	if (result == 0 && (args->roce & SOFT_ROCE_V2))
		result = append_addresses(dev, args, RTE_RDMA_GID_TYPE_ROCE_V2);
	if (result == 0 && (args->roce & SOFT_ROCE_V1))
		result = append_addresses(dev, args, RTE_RDMA_GID_TYPE_ROCE_V1);
	return result;
}

int
soft_net_init(struct soft_dev *dev, const struct soft_args *args)
{
	struct soft_net *net = calloc(1, sizeof(*net));
	int result = -ENOMEM;

	if (net == NULL)
		return result;
	dev->net = net;
	memcpy(&net->mac, dev->link.mac, sizeof(net->mac));
	net->neighbours = net_neighbours_create();
	net->groups = net_groups_create();
	soft_net_paths_changed(dev);
	if (net->neighbours != NULL && net->groups != NULL)
		result = fill_tables(dev, args);
	if (result != 0)
		soft_net_free(dev);
	return result;
}

void
soft_net_free(struct soft_dev *dev)
{
	if (dev->net == NULL)
		return;
	net_neighbours_free(dev->net->neighbours);
	net_groups_free(dev->net->groups);
	free(dev->net);
	dev->net = NULL;
}

int
soft_net_join(struct soft_dev *dev, const union rte_rdma_gid *group, bool on)
{
	if (on)
		return net_group_join(dev, group);
	net_group_leave(dev, group);
	return 0;
}

int
soft_op_query_gid(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, uint16_t index,
		  struct rte_rdma_gid_attr *attr)
{
	const struct soft_dev *dev = soft_dev_of(rdma);
	const struct net_address *address = &dev->net->addresses[index];

	if (!address->in_use)
		return -ENOENT;
	attr->gid = address->gid;
	attr->netdev = (struct rte_rdma_netdev){
		.ethdev_port = dev->link.ethdev_port,
		.vlan_id = address->vlan,
		.ifindex = address->ifindex,
	};
	attr->gid_type = address->gid_type;
	attr->prefix_len = address->prefix_len;
	return 0;
}

int
soft_op_add_gid(struct rte_rdma_dev *rdma, uint8_t port __rte_unused,
		const struct rte_rdma_gid_conf *conf)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	int result;

	soft_dev_claim(dev);
	result = soft_net_add_gid(dev, conf);
	soft_dev_release(dev);
	return result;
}

int
soft_op_del_gid(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, uint16_t index)
{
	struct soft_dev *dev = soft_dev_of(rdma);
	struct soft_net *net = dev->net;
	struct net_address *address = &net->addresses[index];
	union rte_rdma_gid group = net_solicited_node(&address->gid);

	if (!address->in_use)
		return RTE_RDMA_REFUSE(ENOENT, "GID index %u is empty", index);
	soft_dev_claim(dev);
	if (is_discovered(dev, &address->gid))
		net_group_leave(dev, &group);
	address->in_use = false;
	while (net->addresses_end > 0 && !net->addresses[net->addresses_end - 1].in_use)
		net->addresses_end--;
	soft_net_paths_changed(dev);
	soft_dev_release(dev);
	return 0;
}

int
soft_op_query_pkey(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, uint16_t index,
		   uint16_t *pkey)
{
	*pkey = soft_dev_of(rdma)->pkeys[index];
	return 0;
}

int
soft_op_set_pkey(struct rte_rdma_dev *rdma, uint8_t port __rte_unused, uint16_t index,
		 uint16_t pkey)
{
	struct soft_dev *dev = soft_dev_of(rdma);

	soft_dev_claim(dev);
	dev->pkeys[index] = pkey;
	soft_net_paths_changed(dev);
	soft_dev_release(dev);
	return 0;
}
