/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_MEMIF_GUARD_H
#define SOFT_LINK_MEMIF_GUARD_H

/**
 * @file
 * Keeps a memif port's bursts, and its stop, apart from the driver's handling of a lost peer.
 */

#include <sys/queue.h>
#include <sys/un.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <rte_rdmadev.h>

/** One end of the control sockets that meet at an address. */
struct memif_end {
	char address[sizeof(((struct sockaddr_un *)NULL)->sun_path) + 1];
	bool is_server;
};

struct memif_guard {
	bool open; /**< Atomic: bursts are safe. */
	bool must_stop;
	uint16_t port;
	struct memif_end end;
	LIST_ENTRY(memif_guard) link;
	struct {
		bool in_burst; /**< Atomic. */
	} __rte_cache_aligned queues[RTE_RDMA_MAX_ENGINES];
};

/** In place of rte_eth_dev_start(). */
int memif_guard_start(struct memif_guard *guard, uint16_t port);
/** After a start that succeeded. It stops the port, unless that is gone. */
void memif_guard_stop(struct memif_guard *guard, bool port_is_gone);

static inline void
memif_guard_leave(struct memif_guard *guard, uint16_t queue)
{
	__atomic_store_n(&guard->queues[queue].in_burst, false, __ATOMIC_RELEASE);
}

/** @return Whether a burst may run; memif_guard_leave() must then follow it. */
static inline bool
memif_guard_enter(struct memif_guard *guard, uint16_t queue)
{
	/* Said before we look: whoever shuts the guard then either is seen or sees us. */
	__atomic_store_n(&guard->queues[queue].in_burst, true, __ATOMIC_SEQ_CST);
	if (likely(__atomic_load_n(&guard->open, __ATOMIC_SEQ_CST)))
		return true;
	memif_guard_leave(guard, queue);
	return false;
}

#endif /* SOFT_LINK_MEMIF_GUARD_H */
