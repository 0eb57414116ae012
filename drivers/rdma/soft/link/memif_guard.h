/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_MEMIF_GUARD_H
#define SOFT_LINK_MEMIF_GUARD_H

/**
 * @file
 * Keeps a memif port's bursts, and its stop, apart from the driver's handling of a lost peer.
 */

#include <sys/queue.h>
#include <sys/un.h>

#include <rte_common.h>
#include <rte_ethdev.h>

#include <rte_rdmadev.h>

/** One end of the control sockets that meet at an address. */
struct memif_end {
	char address[sizeof(((struct sockaddr_un *)NULL)->sun_path) + 1];
	bool is_server;
};

/** Stands in for one of the driver's receive or transmit queues. */
struct memif_queue {
	bool in_burst; /**< Atomic. */
	const bool *open;
	eth_rx_burst_t burst;
	void *queue;
} __rte_cache_aligned;

struct memif_guard {
	bool open; /**< Atomic: bursts are safe. */
	bool must_stop;
	uint16_t port;
	struct memif_end end;
	LIST_ENTRY(memif_guard) link;
	void *handles[2 * RTE_RDMA_MAX_ENGINES];
	struct memif_queue queues[2 * RTE_RDMA_MAX_ENGINES]; /**< Receive, then transmit. */
};

/** In place of rte_eth_dev_start(). It guards every burst on the port, whoever makes it. */
int memif_guard_start(struct memif_guard *guard, uint16_t port);
/** After a start that succeeded. It stops the port, unless that is gone. */
void memif_guard_stop(struct memif_guard *guard, bool port_is_gone);

#endif /* SOFT_LINK_MEMIF_GUARD_H */
