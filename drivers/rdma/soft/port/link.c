/* SPDX-License-Identifier: BSD-3-Clause */

/* The kinds of link, and what they have in common. */

#include "soft_args.h"

#include <strings.h>

#include <rte_ether.h>

static SLIST_HEAD(, soft_link_ops) links = SLIST_HEAD_INITIALIZER(links);

void
soft_link_register(struct soft_link_ops *ops)
{
	SLIST_INSERT_HEAD(&links, ops, next);
}

const struct soft_link_ops *
soft_link_next(const struct soft_link_ops *ops)
{
	return ops == NULL ? SLIST_FIRST(&links) : SLIST_NEXT(ops, next);
}

const struct soft_link_ops *
soft_link_find(const char *name)
{
	const struct soft_link_ops *ops = soft_link_next(NULL);

	while (ops != NULL && strcasecmp(ops->name, name) != 0)
		ops = soft_link_next(ops);
	return ops;
}

static bool
take_if_valid(struct soft_link *link, const uint8_t *bytes)
{
	struct rte_ether_addr mac;

	if (bytes == NULL)
		return false;
	memcpy(&mac, bytes, sizeof(mac));
	memcpy(link->mac, bytes, sizeof(mac));
	return rte_is_valid_assigned_ether_addr(&mac);
}

void
soft_link_choose_mac(struct soft_link *link, const struct soft_args *args, const uint8_t *own)
{
	const uint8_t *address = args->addresses.items[0].address.raw;

	if (take_if_valid(link, args->mac) || take_if_valid(link, own))
		return;
	if (args->addresses.count == 0) {
		rte_eth_random_addr(link->mac);
		return;
	}
	/* Made from the address, so that a program that restarts is found where it was. */
	link->mac[0] = RTE_ETHER_LOCAL_ADMIN_ADDR;
	link->mac[1] = 0;
	for (unsigned int i = 0; i < 12; i++)
		link->mac[1] ^= address[i];
	memcpy(&link->mac[2], &address[12], 4);
}
