/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_ETHDEV_FILTER_H
#define SOFT_LINK_ETHDEV_FILTER_H

/**
 * @file
 * Exact filters where the port has them; else all multicast; else promiscuous mode.
 */

#include <rte_ethdev.h>

/** The frames that a port is to accept. Changes reach the port while `applied` is set. */
struct ethdev_filter {
	uint16_t port;
	bool applied;
	bool was_promiscuous, was_all_multicast;
	bool multicast_overflows;
	unsigned int all, all_multicast; /**< How many want that. */
	unsigned int unicast_room;	 /**< Filters that are free; the first is the port's own. */
	unsigned int count;
	struct ethdev_filter_entry *entries; /**< For the owner to free(). */
};

int ethdev_filter_listen(struct ethdev_filter *filter, const uint8_t *bytes, bool on);
void ethdev_filter_listen_all(struct ethdev_filter *filter, bool multicast_only, bool on);
/** After the port's start. */
void ethdev_filter_apply(struct ethdev_filter *filter);
/** Before its stop: leave it as it was found. */
void ethdev_filter_withdraw(struct ethdev_filter *filter);

#endif /* SOFT_LINK_ETHDEV_FILTER_H */
