/* SPDX-License-Identifier: BSD-3-Clause */

/* Exact filters where the port has them; else all multicast; else promiscuous mode. */

#include "link/ethdev.h"

#include <stdlib.h>

struct ethdev_filter_entry {
	struct rte_ether_addr mac;
	bool offered, in_port; /* Of a unicast address. */
	uint32_t users;
};

static void
write_multicast_list(struct ethdev_filter *filter)
{
	struct rte_ether_addr *list = calloc(filter->count + 1, sizeof(*list));
	uint32_t count = 0;

	filter->multicast_overflows = true;
	if (list == NULL)
		return;
	for (unsigned int i = 0; i < filter->count; i++)
		if (rte_is_multicast_ether_addr(&filter->entries[i].mac))
			list[count++] = filter->entries[i].mac;
	if (rte_eth_dev_set_mc_addr_list(filter->port, list, count) == 0 || count == 0)
		filter->multicast_overflows = false;
	free(list);
}

static void
set_modes(uint16_t port, bool all_multicast, bool promiscuous)
{
	if (all_multicast)
		promiscuous |= rte_eth_allmulticast_enable(port) != 0;
	else
		rte_eth_allmulticast_disable(port);
	/* A port that has neither filters nor this mode passes everything. */
	if (promiscuous)
		rte_eth_promiscuous_enable(port);
	else
		rte_eth_promiscuous_disable(port);
}

static void
write_modes(struct ethdev_filter *filter)
{
	bool promiscuous = filter->was_promiscuous || filter->all > 0;

	for (unsigned int i = 0; i < filter->count; i++) {
		struct ethdev_filter_entry *entry = &filter->entries[i];

		if (rte_is_multicast_ether_addr(&entry->mac))
			continue;
		if (!entry->offered && filter->unicast_room > 0) {
			entry->in_port =
				rte_eth_dev_mac_addr_add(filter->port, &entry->mac, 0) == 0;
			filter->unicast_room -= entry->in_port;
			entry->offered = true;
		}
		promiscuous |= !entry->in_port;
	}
	set_modes(filter->port,
		  filter->was_all_multicast || filter->all_multicast > 0 ||
			  filter->multicast_overflows,
		  promiscuous);
}

static void
take_out_of_port(struct ethdev_filter *filter, struct ethdev_filter_entry *entry)
{
	if (entry->in_port && filter->applied)
		rte_eth_dev_mac_addr_remove(filter->port, &entry->mac);
	filter->unicast_room += entry->in_port;
	entry->offered = entry->in_port = false;
}

int
ethdev_filter_listen(struct ethdev_filter *filter, const uint8_t *bytes, bool on)
{
	struct rte_ether_addr mac;
	unsigned int i = 0;

	memcpy(&mac, bytes, sizeof(mac));
	if (rte_is_broadcast_ether_addr(&mac))
		return 0;
	while (i < filter->count && !rte_is_same_ether_addr(&filter->entries[i].mac, &mac))
		i++;
	if (i == filter->count) {
		void *grown =
			on ? reallocarray(filter->entries, i + 1, sizeof(*filter->entries)) : NULL;

		if (grown == NULL)
			return on ? -ENOMEM : -ENOENT;
		filter->entries = grown;
		filter->entries[filter->count++] = (struct ethdev_filter_entry){.mac = mac};
	}
	if (on ? filter->entries[i].users++ > 0 : --filter->entries[i].users > 0)
		return 0;
	if (!on) {
		take_out_of_port(filter, &filter->entries[i]);
		filter->entries[i] = filter->entries[--filter->count];
	}
	if (filter->applied) {
		if (rte_is_multicast_ether_addr(&mac))
			write_multicast_list(filter);
		write_modes(filter);
	}
	return 0;
}

void
ethdev_filter_listen_all(struct ethdev_filter *filter, bool multicast_only, bool on)
{
	*(multicast_only ? &filter->all_multicast : &filter->all) += on ? 1 : -1;
	if (filter->applied)
		write_modes(filter);
}

void
ethdev_filter_apply(struct ethdev_filter *filter)
{
	filter->applied = true;
	filter->was_promiscuous = rte_eth_promiscuous_get(filter->port) == 1;
	filter->was_all_multicast = rte_eth_allmulticast_get(filter->port) == 1;
	write_multicast_list(filter);
	write_modes(filter);
}

void
ethdev_filter_withdraw(struct ethdev_filter *filter)
{
	for (unsigned int i = 0; i < filter->count; i++)
		take_out_of_port(filter, &filter->entries[i]);
	rte_eth_dev_set_mc_addr_list(filter->port, NULL, 0);
	set_modes(filter->port, filter->was_all_multicast, filter->was_promiscuous);
	filter->applied = false;
}
