/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SORTING_H
#define SORTING_H

/**
 * @file
 * A received burst, between input.c, which sorts it, and deliver.c.
 */

#include "engine.h"

/** A packet, and those after it whose headers are the same up to the PSN. */
struct arrival {
	struct soft_rx rx;
	struct soft_qp *qp; /* NULL for a group, or if there is no such QP. */
	unsigned int count;
	bool from_peer;
};

/** One burst, sorted. */
struct sorting {
	struct arrival arrivals[SOFT_BURST];
	struct roce_icrc_job jobs[SOFT_BURST];
	struct rte_mbuf *checked[SOFT_BURST]; /* The frame of each job. */
	struct rte_mbuf *spent[2 * SOFT_BURST];
	struct rte_mbuf *leaving[SOFT_BURST];
	struct soft_engine *leaving_for;
	unsigned int nb_arrivals, nb_jobs, nb_spent, nb_leaving;
	uint32_t bytes;
};

static inline const struct soft_group *
soft_group_of(const struct soft_dev *dev, const struct roce_packet *packet)
{
	union rte_rdma_gid source, destination;

	soft_packet_gids(packet, &source, &destination);
	return soft_group_find(dev, &destination);
}

/** Check the ICRCs of the arrivals, deliver the good packets in order, and forget them all. */
void soft_check_and_deliver(struct soft_engine *engine, struct sorting *sorting, bool are_long,
			    bool crossed);
/** Free the spent frames, of which there is at least one. */
void soft_free_spent(struct soft_engine *engine, struct sorting *sorting);

#endif /* SORTING_H */
