/* SPDX-License-Identifier: BSD-3-Clause */

/* Received frames: find out whose they are, check the ICRCs together, then deliver in order. */

#include <rte_ip.h>
#include <rte_prefetch.h>

#include "engine.h"
#include "soft_raw.h"
#include "transport/frame.h"

/* Bytes checked before they are delivered, so that the copy finds them in the first cache. */
#define CHECK_BYTES 8192
/* From this length on, a frame is checked while the one before it is placed. */
#define LONG_FRAME 1024

/* Ethernet, IPv4, UDP, and the BTH up to its PSN; the first two bytes cannot matter. */
#define ALIKE_FROM 2
#define ALIKE_LEN 48
/* So many frames that are alike are worth giving back on their own. */
#define FREED_TOGETHER 8

typedef uint64_t vector __attribute__((vector_size(16), aligned(1)));

/* A packet, and those after it whose headers are the same up to the PSN. */
struct arrival {
	struct soft_rx rx;
	struct soft_qp *qp; /* NULL for a group, or if there is no such QP. */
	unsigned int count;
	bool from_peer;
};

/* One burst, sorted. */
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

static void
send_off(struct soft_engine *engine, struct sorting *sorting)
{
	if (sorting->nb_leaving != 0)
		soft_engine_cross(engine, sorting->leaving_for, sorting->leaving,
				  sorting->nb_leaving);
	sorting->nb_leaving = 0;
}

static __rte_always_inline void
admit_to_check(struct sorting *sorting, struct rte_mbuf *frame, struct soft_qp *qp, bool from_peer)
{
	struct arrival *arrival = &sorting->arrivals[sorting->nb_arrivals++];
	const struct roce_packet *packet = &arrival->rx.packet;

	arrival->qp = qp;
	arrival->count = 1;
	arrival->from_peer = from_peer;
	sorting->bytes += packet->covered_len;
	sorting->checked[sorting->nb_jobs] = frame;
	sorting->jobs[sorting->nb_jobs++] =
		(struct roce_icrc_job){packet->l3, packet->covered_len, packet->net};
}

static const struct soft_group *
group_of(const struct soft_dev *dev, const struct roce_packet *packet)
{
	union rte_rdma_gid source, destination;

	soft_packet_gids(packet, &source, &destination);
	return soft_group_find(dev, &destination);
}

/* Sort a contiguous frame. @return false if it is not the device's. */
static bool
sort_contiguous(struct soft_engine *engine, struct sorting *sorting, struct rte_mbuf *frame)
{
	const struct soft_dev *dev = engine->dev;
	struct roce_packet *packet = &sorting->arrivals[sorting->nb_arrivals].rx.packet;
	enum roce_verdict verdict =
		roce_parse(rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len, packet);
	struct soft_qp *qp;

	if (verdict == ROCE_FOREIGN) {
		if (!soft_net_input(engine, frame))
			return false;
		sorting->spent[sorting->nb_spent++] = frame;
		return true;
	}
	if (verdict == ROCE_PACKET && roce_packet_qpn(packet) == RTE_RDMA_MULTICAST_QPN &&
	    group_of(dev, packet) != NULL) {
		admit_to_check(sorting, frame, NULL, false);
		return true;
	}
	if (frame->packet_type != SOFT_PTYPE_FORCED && !soft_net_is_local(dev, packet))
		return false;
	if (verdict == ROCE_MALFORMED) {
		engine->counters[SOFT_C_MALFORMED]++;
		sorting->spent[sorting->nb_spent++] = frame;
		return true;
	}
	qp = SOFT_TABLE_GET(&dev->qps, roce_packet_qpn(packet), struct soft_qp);
	if (qp == NULL || qp->engine == engine) {
		admit_to_check(sorting, frame, qp, false);
		return true;
	}
	if (qp->engine != sorting->leaving_for)
		send_off(engine, sorting);
	sorting->leaving_for = qp->engine;
	sorting->leaving[sorting->nb_leaving++] = frame;
	return true;
}

/* Sort a copy in one piece, and keep the chain for whoever else may want it. */
static bool
sort_chained(struct soft_engine *engine, struct sorting *sorting, struct rte_mbuf *frame)
{
	struct rte_mbuf *flat;
	uint8_t *to;

	if (frame->pkt_len > engine->dev->max_frame_len) {
		engine->counters[SOFT_C_OVERSIZE]++;
		return false;
	}
	flat = soft_engine_alloc(engine);
	if (flat != NULL) {
		to = rte_pktmbuf_mtod(flat, uint8_t *);
		for (const struct rte_mbuf *part = frame;
		     part != NULL && flat->data_len + part->data_len <= frame->pkt_len;
		     part = part->next) {
			memcpy(to + flat->data_len, rte_pktmbuf_mtod(part, const void *),
			       part->data_len);
			flat->data_len += part->data_len;
		}
		flat->pkt_len = flat->data_len;
		flat->packet_type = frame->packet_type;
		if (!sort_contiguous(engine, sorting, flat)) {
			soft_frames_drop(&flat, 1);
			return false;
		}
	}
	sorting->spent[sorting->nb_spent++] = frame;
	return true;
}

static __rte_noinline bool
sort_rare(struct soft_engine *engine, struct sorting *sorting, struct rte_mbuf *frame)
{
	if (frame->packet_type != SOFT_PTYPE_FORCED && !soft_frame_may_be_ours(engine->dev, frame))
		return false;
	return frame->nb_segs == 1 ? sort_contiguous(engine, sorting, frame) :
				     sort_chained(engine, sorting, frame);
}

/* The common frame: well formed, over IPv4, from the peer of a settled QP of this engine. */
static __rte_always_inline bool
sort_common(struct soft_engine *engine, struct sorting *sorting, struct rte_mbuf *frame)
{
	struct roce_packet *packet = &sorting->arrivals[sorting->nb_arrivals].rx.packet;
	struct soft_qp *qp;
	uint64_t ends;

	if (unlikely(frame->nb_segs != 1 ||
		     roce_parse(rte_pktmbuf_mtod(frame, uint8_t *), frame->data_len, packet) !=
			     ROCE_PACKET ||
		     packet->net != ROCE_NET_IPV4))
		return false;
	qp = SOFT_TABLE_GET(&engine->dev->qps, roce_packet_qpn(packet), struct soft_qp);
	memcpy(&ends, packet->l3 + offsetof(struct rte_ipv4_hdr, src_addr), sizeof(ends));
	if (unlikely(qp == NULL || qp->engine != engine || !qp->settled || ends != qp->ipv4_ends ||
		     (packet->vlan_tci & SOFT_VLAN_ID_MASK) != qp->vlan_id))
		return false;
	admit_to_check(sorting, frame, qp, true);
	return true;
}

/* What frames that are alike have in common, kept in registers while they are compared. */
struct likeness {
	vector headers[ALIKE_LEN / sizeof(vector)];
	vector mbuf; /* Data offset, reference count, segments, port and flags. */
	const struct rte_mempool *pool;
	uint32_t packet_type;
	uint16_t data_len;
};

static __rte_always_inline struct likeness
likeness_of(const struct rte_mbuf *frame)
{
	const vector *headers = rte_pktmbuf_mtod_offset(frame, const vector *, ALIKE_FROM);

	return (struct likeness){
		{headers[0], headers[1], headers[2]},
		*(const vector *)RTE_PTR_ADD(frame, offsetof(struct rte_mbuf, rearm_data)),
		frame->pool,
		frame->packet_type,
		frame->data_len};
}

static __rte_always_inline bool
is_alike(const struct likeness *model, const struct rte_mbuf *frame)
{
	struct likeness other;
	vector differences;

	if (frame->data_len != model->data_len)
		return false;
	other = likeness_of(frame);
	differences = (other.headers[0] ^ model->headers[0]) |
		      (other.headers[1] ^ model->headers[1]) |
		      (other.headers[2] ^ model->headers[2]) | (other.mbuf ^ model->mbuf);
	return (differences[0] | differences[1]) == 0 && other.pool == model->pool &&
	       other.packet_type == model->packet_type;
}

/* Frames with the very headers of the common one just sorted need no parse. @return How many. */
static __rte_always_inline unsigned int
sort_alike(struct sorting *sorting, const struct rte_mbuf *first, struct rte_mbuf *const *frames,
	   unsigned int most)
{
	struct roce_icrc_job *jobs = sorting->jobs + sorting->nb_jobs, job = jobs[-1];
	struct rte_mbuf **checked = sorting->checked + sorting->nb_jobs;
	const size_t l3_at = first->data_off + RTE_ETHER_HDR_LEN;
	struct likeness model;
	unsigned int n;

	if (most == 0 || unlikely(job.l3 != (uint8_t *)first->buf_addr + l3_at))
		return 0;
	if (first->data_len < LONG_FRAME && unlikely(most * job.len > CHECK_BYTES))
		most = CHECK_BYTES / job.len;
	model = likeness_of(first);
	for (n = 0; n < most && is_alike(&model, frames[n]); n++) {
		struct rte_mbuf *frame = frames[n];

		job.l3 = (uint8_t *)frame->buf_addr + l3_at;
		jobs[n] = job;
		checked[n] = frame;
	}
	sorting->arrivals[sorting->nb_arrivals - 1].count += n;
	sorting->nb_jobs += n;
	sorting->bytes += n * job.len;
	return n;
}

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
	group = qpn == RTE_RDMA_MULTICAST_QPN ? group_of(engine->dev, &rx->packet) : NULL;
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

	if (pool == engine->dev->pool && engine->nb_stashed + n <= SOFT_MBUF_STASH) {
		memcpy(engine->stash + engine->nb_stashed, frames, n * sizeof(struct rte_mbuf *));
		engine->nb_stashed += n;
	} else {
		rte_mempool_put_bulk(pool, (void **)frames, n);
	}
}

static __rte_always_inline void
free_frames(struct soft_engine *engine, struct rte_mbuf **frames, unsigned int n)
{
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

/* Each packet is checked before it is delivered: by soft_place() for the one before, or here. */
static __rte_noinline void
check_in_turn(struct soft_engine *engine, struct sorting *sorting, bool crossed)
{
	const struct roce_icrc_job *jobs = sorting->jobs, *burst_end = jobs + sorting->nb_jobs;
	struct arrival *arrival = sorting->arrivals;
	unsigned int end = arrival->count, n;

	engine->unchecked = jobs;
	for (unsigned int job = 0; job < sorting->nb_jobs; job += RTE_MAX(n, 1u)) {
		const bool good = engine->unchecked == NULL ?
					  engine->next_is_good :
					  roce_icrc_check_burst(jobs + job, 1) == 0;

		if (job == end)
			end += (++arrival)->count;
		engine->unchecked = jobs + job + 1 != burst_end ? jobs + job + 1 : NULL;
		turn_to(arrival, sorting, job);
		n = good && end - job > 1 && admitted_as_run(engine, arrival) ?
			    soft_receive_middles(
				    arrival->qp, &arrival->rx.packet,
				    &(struct soft_middles){jobs + job, end - job, burst_end}) :
			    0;
		if (n != 0)
			spend_run(engine, sorting, arrival, job, n);
		else
			deliver_if_good(engine, sorting, arrival, good, crossed);
	}
}

static __rte_always_inline void
check_and_deliver(struct soft_engine *engine, struct sorting *sorting, bool are_long, bool crossed)
{
	if (are_long)
		check_in_turn(engine, sorting, crossed);
	else
		check_together(engine, sorting, crossed);
	sorting->nb_arrivals = sorting->nb_jobs = sorting->bytes = 0;
}

static __rte_always_inline bool
plainly_foreign(const struct soft_dev *dev, const struct rte_mbuf *frame, bool crossed)
{
	if (crossed && frame->packet_type == SOFT_PTYPE_STEERED)
		return true;
	return frame->packet_type != SOFT_PTYPE_FORCED && !soft_frame_may_be_ours(dev, frame);
}

uint16_t
soft_engine_receive(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n, bool crossed)
{
	const struct soft_dev *dev = engine->dev;
	const bool steers = dev->raw != NULL;
	struct sorting sorting;
	uint16_t foreign = 0;

	sorting.nb_arrivals = sorting.nb_jobs = sorting.nb_spent = sorting.nb_leaving =
		sorting.bytes = 0;
	sorting.leaving_for = NULL;
	/* Another core wrote these lines. Asking for all at once overlaps the waits. */
	for (uint16_t i = 0; i < n; i++) {
		const uint8_t *data = soft_usual_data(frames[i]);

		rte_prefetch0(frames[i]);
		rte_prefetch0(data);
		if (!steers) {
			rte_prefetch0(data + RTE_CACHE_LINE_SIZE);
			rte_prefetch0(data + 2 * (size_t)RTE_CACHE_LINE_SIZE);
		}
	}
	for (unsigned int i = 0; i < n;) {
		struct rte_mbuf *frame = frames[i++];
		const bool is_long = frame->pkt_len >= LONG_FRAME;

		if (unlikely(steers || crossed) && plainly_foreign(dev, frame, crossed))
			frames[foreign++] = frame;
		else if (likely(sort_common(engine, &sorting, frame)))
			i += sort_alike(&sorting, frame, frames + i, n - i);
		else if (!sort_rare(engine, &sorting, frame))
			frames[foreign++] = frame;
		if (sorting.nb_jobs != 0 &&
		    (i == n || is_long != (frames[i]->pkt_len >= LONG_FRAME) ||
		     (!is_long && sorting.bytes >= CHECK_BYTES)))
			check_and_deliver(engine, &sorting, is_long, crossed);
	}
	send_off(engine, &sorting);
	if (sorting.nb_spent != 0)
		free_frames(engine, sorting.spent, sorting.nb_spent);
	return foreign != 0 && steers ? soft_raw_input(engine, frames, foreign) : foreign;
}
