/* SPDX-License-Identifier: BSD-3-Clause */

#include "link/ethdev_loans.h"

void
ethdev_loans_forget(struct ethdev_loans *loans)
{
	if (loans->last != NULL)
		rte_pktmbuf_free_seg(loans->last);
	loans->last = NULL;
}

void
ethdev_loans_note(struct ethdev_loans *loans, const struct rte_mempool *own,
		  struct rte_mbuf *const *frames, uint16_t n)
{
	while (n-- != 0) {
		struct rte_mbuf *frame = frames[n];

		if (frame->nb_segs == 1 && frame->pool == own && RTE_MBUF_DIRECT(frame))
			continue;
		ethdev_loans_forget(loans);
		loans->last = frame;
		rte_mbuf_refcnt_update(frame, 1);
		loans->recent = true;
		return;
	}
}

void
ethdev_loans_recall(struct ethdev_loans *loans, uint16_t port, uint16_t queue)
{
	/* A driver may walk its whole ring for this, so not while every pass sends. */
	if (loans->recent) {
		loans->recent = false;
		return;
	}
	rte_eth_tx_done_cleanup(port, queue, 0);
	if (rte_mbuf_refcnt_read(loans->last) == 1)
		ethdev_loans_forget(loans);
}
