/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_ETHDEV_LOANS_H
#define SOFT_LINK_ETHDEV_LOANS_H

/**
 * @file
 * Getting the application's mbufs back from a port that would keep them until more is sent.
 */

#include <rte_ethdev.h>

/** The application's mbufs in a transmit queue whose driver keeps what it has sent. */
struct ethdev_loans {
	struct rte_mbuf
		*last; /**< We hold a reference too, to see when the driver drops its own. */
	bool recent;
};

/** Before a transmit burst. */
void ethdev_loans_note(struct ethdev_loans *loans, const struct rte_mempool *own,
		       struct rte_mbuf *const *frames, uint16_t n);
/** In each pass while there is a `last`: have the driver free what has left. */
void ethdev_loans_recall(struct ethdev_loans *loans, uint16_t port, uint16_t queue);
void ethdev_loans_forget(struct ethdev_loans *loans);

#endif /* SOFT_LINK_ETHDEV_LOANS_H */
