/* SPDX-License-Identifier: BSD-3-Clause */

/* Sorted packets: check their ICRCs, then hand each to its QP or its group, in order. */

#include "sorting.h"
#include "transport/frame.h"

/* So many frames that are alike are worth giving back on their own. */
#define FREED_TOGETHER 8

static bool
sent_by(const struct soft_dev *dev, const struct soft_qp *qp, const struct roce_packet *packet)
{
	const struct roce_deth *deth = (const void *)(packet->bth + 1);
	union rte_rdma_gid source, destination;
	struct rte_rdma_gid_attr own;

	if ((packet->bth->opcode & ROCE_SERVICE_MASK) != ROCE_UD ||
	    (rte_be_to_cpu_32(deth->src_qpn) & ROCE_24_BITS) != qp->entry.id)
		return false;
	soft_packet_gids(packet, &source, &destination);
	for (uint16_t i = 0; i < SOFT_GID_TABLE_LEN; i++)
		if (soft_op_query_gid((struct rte_rdma_dev *)(uintptr_t)&dev->base, 1, i, &own) ==
			    0 &&
		    memcmp(&own.gid, &source, sizeof(source)) == 0)
			return true;
	return false;
}

/* Deliver to this engine's members; the engine that the frame came to first shares it with the
 * others. */
static void
deliver_to_group(struct soft_engine *engine, const struct soft_group *group, struct soft_rx *rx,
		 bool crossed)
{
	uint64_t others = 0;

	for (uint32_t i = 0; i < group->nb_qps; i++) {
		struct soft_qp *qp = group->qps[i];

		if (qp->engine != engine)
			others |= crossed ? 0 : UINT64_C(1) << qp->engine->index;
		else if (!(qp->base.init.flags & RTE_RDMA_QP_NO_MCAST_LOOPBACK) ||
			 !sent_by(engine->dev, qp, &rx->packet))
			soft_datagram_input(qp, rx, false);
	}
	for (; others != 0; others &= others - 1) {
		struct rte_mbuf *copy =
			rte_pktmbuf_copy(rx->frame, engine->dev->pool, 0, UINT32_MAX);

		if (copy == NULL)
			engine->counters[SOFT_C_NO_MBUF]++;
		else
			soft_engine_cross(engine, soft_engine_at(engine->dev, rte_bsf64(others)),
					  &copy, 1);
	}
}

/* @return Whether the packet is a connected QP's to process. */
static __rte_noinline bool
deliver_rare(struct soft_engine *engine, struct arrival *arrival, bool crossed)
{
	struct soft_rx *rx = &arrival->rx;
	uint32_t qpn = roce_packet_qpn(&rx->packet);
	const struct soft_group *group;

	if (rx->packet.op.kind == ROCE_KIND_UNKNOWN) {
		engine->counters[SOFT_C_MALFORMED]++;
		return false;
	}
	if (arrival->qp != NULL && arrival->qp->service != ROCE_UD)
		return soft_admit_rare(arrival->qp, rx);
	if (arrival->qp != NULL) {
		soft_datagram_input(arrival->qp, rx, true);
		return false;
	}
	group = qpn == RTE_RDMA_MULTICAST_QPN ? soft_group_of(engine->dev, &rx->packet) : NULL;
	if (group != NULL) {
		deliver_to_group(engine, group, rx, crossed);
		return false;
	}
	engine->counters[SOFT_C_UNKNOWN_QP]++;
	if (qpn == 1)
		soft_datagram_refuse(engine, rx);
	return false;
}

static __rte_always_inline bool
plainly_admitted(const struct soft_engine *engine, const struct arrival *arrival)
{
	const struct roce_packet *packet = &arrival->rx.packet;
	const struct soft_qp *qp = arrival->qp;
	uint16_t pkey = rte_be_to_cpu_16(packet->bth->pkey);

	return arrival->from_peer && qp->settled && packet->op.kind != ROCE_KIND_UNKNOWN &&
	       (packet->bth->opcode & ROCE_SERVICE_MASK) == qp->service &&
	       pkey == engine->dev->pkeys[qp->pkey_index] && pkey > ROCE_PKEY_FULL_MEMBER;
}

static __rte_always_inline void
deliver(struct soft_engine *engine, struct arrival *arrival, bool crossed)
{
	const struct roce_packet *packet = &arrival->rx.packet;
	struct soft_qp *qp = arrival->qp;
	uint8_t kind = packet->op.kind;

	if (unlikely(!plainly_admitted(engine, arrival)) && !deliver_rare(engine, arrival, crossed))
		return;
	soft_count(qp, SOFT_C_RCVD_PKTS, 1);
	soft_count(qp, SOFT_C_RCVD_BYTES, packet->payload_len);
	if (unlikely(roce_packet_ecn(packet) == ROCE_ECN_CONGESTED) && packet->net != ROCE_NET_V1 &&
	    kind != ROCE_KIND_ACK && kind != ROCE_KIND_CNP)
		soft_congestion_marked(qp);
	if (kind < ROCE_KIND_READ_RESPONSE)
		soft_responder_input(qp, &arrival->rx);
	else if (likely(kind != ROCE_KIND_CNP))
		soft_completer_input(qp, &arrival->rx);
	else
		soft_congestion_notified(qp);
}

/* Whether a path for runs may take the arrival's packets. */
static __rte_always_inline bool
admitted_as_run(const struct soft_engine *engine, const struct arrival *arrival)
{
	return plainly_admitted(engine, arrival) &&
	       roce_packet_ecn(&arrival->rx.packet) != ROCE_ECN_CONGESTED;
}

/* Whether its pool can take the mbuf back as it is. */
static __rte_always_inline bool
is_plain(const struct rte_mbuf *frame)
{
	return frame->nb_segs == 1 && RTE_MBUF_DIRECT(frame) && rte_mbuf_refcnt_read(frame) == 1 &&
	       !soft_frame_is_marked(frame);
}

static void
give_back(struct soft_engine *engine, struct rte_mbuf **frames, unsigned int n)
{
	struct rte_mempool *pool = frames[0]->pool;

	if (pool == engine->dev->pool && engine->nb_stashed + n <= engine->stash_room) {
		memcpy(engine->stash + engine->nb_stashed, frames, n * sizeof(struct rte_mbuf *));
		engine->nb_stashed += n;
	} else {
		rte_mempool_put_bulk(pool, (void **)frames, n);
	}
}

void
soft_free_spent(struct soft_engine *engine, struct sorting *sorting)
{
	struct rte_mbuf **frames = sorting->spent;
	const unsigned int n = sorting->nb_spent;
	bool plain = true;

	for (unsigned int i = 0; i < n && plain; i++)
		plain = frames[i]->pool == frames[0]->pool && is_plain(frames[i]);
	if (likely(plain))
		give_back(engine, frames, n);
	else
		soft_frames_drop(frames, n);
}

/* Count and let go `n` packets from `job` on, which a path for runs has taken. */
static __rte_always_inline void
spend_run(struct soft_engine *engine, struct sorting *sorting, const struct arrival *arrival,
	  unsigned int job, unsigned int n)
{
	struct rte_mbuf **frames = sorting->checked + job;

	soft_count(arrival->qp, SOFT_C_RCVD_PKTS, n);
	soft_count(arrival->qp, SOFT_C_RCVD_BYTES, (uint64_t)n * arrival->rx.packet.payload_len);
	/* They are alike, so the first speaks for all. */
	if (n >= FREED_TOGETHER && likely(is_plain(frames[0])))
		give_back(engine, frames, n);
	else
		for (unsigned int i = 0; i < n; i++)
			sorting->spent[sorting->nb_spent++] = frames[i];
}

/* Have the arrival describe another of its packets. */
static __rte_always_inline void
turn_to(struct arrival *arrival, const struct sorting *sorting, unsigned int job)
{
	struct roce_packet *packet = &arrival->rx.packet;

	arrival->rx.frame = sorting->checked[job];
	packet->bth = RTE_PTR_ADD(sorting->jobs[job].l3, RTE_PTR_DIFF(packet->bth, packet->l3));
	packet->l3 = sorting->jobs[job].l3;
}

static __rte_always_inline void
deliver_if_good(struct soft_engine *engine, struct sorting *sorting, struct arrival *arrival,
		bool good, bool crossed)
{
	if (likely(good))
		deliver(engine, arrival, crossed);
	else
		engine->counters[SOFT_C_ICRC_ERRORS]++;
	if (likely(arrival->rx.frame != NULL))
		sorting->spent[sorting->nb_spent++] = arrival->rx.frame;
}

static __rte_always_inline void
check_together(struct soft_engine *engine, struct sorting *sorting, bool crossed)
{
	const uint64_t bad = roce_icrc_check_burst(sorting->jobs, sorting->nb_jobs);
	unsigned int job = 0;

	for (unsigned int i = 0; i < sorting->nb_arrivals; i++) {
		struct arrival *arrival = &sorting->arrivals[i];
		const struct roce_packet *packet = &arrival->rx.packet;
		const unsigned int end = job + arrival->count;

		if (likely(bad == 0) && packet->op.kind <= ROCE_KIND_WRITE &&
		    admitted_as_run(engine, arrival)) {
			unsigned int n = soft_receive_short(arrival->qp, packet,
							    sorting->jobs + job, arrival->count);

			spend_run(engine, sorting, arrival, job, n);
			job += n;
		}
		for (; job < end; job++) {
			turn_to(arrival, sorting, job);
			deliver_if_good(engine, sorting, arrival, !(bad >> job & 1), crossed);
		}
	}
}

static __rte_always_inline bool
held_unchecked(const struct soft_engine *engine, struct arrival *arrival,
	       const struct roce_icrc_job *check)
{
	struct soft_qp *qp = arrival->qp;

	return arrival->from_peer &&
	       unlikely(qp->resp.requests.count + qp->req.responses.count != 0) &&
	       admitted_as_run(engine, arrival) && soft_hold_unchecked(qp, &arrival->rx, check);
}

/*
 * Each packet is checked before it is delivered: by soft_place() for the one before, by hold.c if
 * it must wait, or here.
 */
static __rte_noinline void
check_in_turn(struct soft_engine *engine, struct sorting *sorting, bool crossed)
{
	const struct roce_icrc_job *jobs = sorting->jobs, *burst_end = jobs + sorting->nb_jobs;
	struct arrival *arrival = sorting->arrivals;
	unsigned int end = arrival->count, n;

	engine->unchecked = jobs;
	for (unsigned int job = 0; job < sorting->nb_jobs; job += RTE_MAX(n, 1u)) {
		const bool checked = engine->unchecked == NULL;
		bool good;

		if (job == end)
			end += (++arrival)->count;
		engine->unchecked = jobs + job + 1 != burst_end ? jobs + job + 1 : NULL;
		turn_to(arrival, sorting, job);
		n = 0;
		if (!checked && held_unchecked(engine, arrival, jobs + job))
			continue;
		good = checked ? engine->next_is_good : roce_icrc_check_burst(jobs + job, 1) == 0;
		if (good && end - job > 1 && admitted_as_run(engine, arrival))
			n = soft_receive_middles(
				arrival->qp, &arrival->rx.packet,
				&(struct soft_middles){jobs + job, end - job, burst_end});
		if (n != 0)
			spend_run(engine, sorting, arrival, job, n);
		else
			deliver_if_good(engine, sorting, arrival, good, crossed);
	}
}

void
soft_check_and_deliver(struct soft_engine *engine, struct sorting *sorting, bool are_long,
		       bool crossed)
{
	if (are_long)
		check_in_turn(engine, sorting, crossed);
	else
		check_together(engine, sorting, crossed);
	sorting->nb_arrivals = sorting->nb_jobs = sorting->bytes = 0;
}
