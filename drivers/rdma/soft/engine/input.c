/* SPDX-License-Identifier: BSD-3-Clause */

/* Received frames: find out whose they are, check the ICRCs together, then deliver in order. */

#include <rte_ip.h>
#include <rte_prefetch.h>

#include "engine.h"
#include "soft_raw.h"

/* Bytes checked before they are delivered, so that the copy finds them in the first cache. */
#define CHECK_BYTES 8192

struct arrival {
	struct soft_rx rx;
	struct soft_qp *qp; /* NULL for a group, or if there is no such QP. */
	bool from_peer;
};

/* One burst, sorted. */
struct sorting {
	struct arrival arrivals[SOFT_BURST];
	struct roce_icrc_job jobs[SOFT_BURST];
	struct rte_mbuf *spent[2 * SOFT_BURST];
	struct rte_mbuf *leaving[SOFT_BURST];
	struct soft_engine *leaving_for;
	unsigned int nb_arrivals, nb_spent, nb_leaving;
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
	struct arrival *arrival = &sorting->arrivals[sorting->nb_arrivals];
	const struct roce_packet *packet = &arrival->rx.packet;

	arrival->rx.frame = frame;
	arrival->qp = qp;
	arrival->from_peer = from_peer;
	sorting->jobs[sorting->nb_arrivals++] =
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
			rte_pktmbuf_free(flat);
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

static __rte_always_inline void
deliver(struct soft_engine *engine, struct arrival *arrival, bool crossed)
{
	const struct roce_packet *packet = &arrival->rx.packet;
	struct soft_qp *qp = arrival->qp;
	uint16_t pkey = rte_be_to_cpu_16(packet->bth->pkey);
	uint8_t kind = packet->op.kind;

	if (unlikely(!arrival->from_peer || !qp->settled || kind == ROCE_KIND_UNKNOWN ||
		     (packet->bth->opcode & ROCE_SERVICE_MASK) != qp->service ||
		     pkey != engine->dev->pkeys[qp->pkey_index] || pkey <= ROCE_PKEY_FULL_MEMBER) &&
	    !deliver_rare(engine, arrival, crossed))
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

static __rte_always_inline void
check_and_deliver(struct soft_engine *engine, struct sorting *sorting, bool crossed)
{
	for (unsigned int i = 0, end = 0; i < sorting->nb_arrivals;) {
		uint64_t bad;

		for (uint32_t bytes = 0; end < sorting->nb_arrivals && bytes < CHECK_BYTES; end++)
			bytes += sorting->jobs[end].len;
		bad = roce_icrc_check_burst(&sorting->jobs[i], end - i);
		for (; i < end; i++, bad >>= 1) {
			struct arrival *arrival = &sorting->arrivals[i];

			if (unlikely(bad & 1))
				engine->counters[SOFT_C_ICRC_ERRORS]++;
			else
				deliver(engine, arrival, crossed);
			if (likely(arrival->rx.frame != NULL))
				sorting->spent[sorting->nb_spent++] = arrival->rx.frame;
		}
	}
}

uint16_t
soft_engine_receive(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n, bool crossed)
{
	const struct soft_dev *dev = engine->dev;
	const bool steers = dev->raw != NULL;
	struct sorting sorting;
	uint16_t foreign = 0;

	sorting.nb_arrivals = sorting.nb_spent = sorting.nb_leaving = 0;
	sorting.leaving_for = NULL;
	/* Another core wrote these lines. Asking for all at once overlaps the waits. */
	for (uint16_t i = 0; i < n; i++) {
		const uint8_t *usual_data = (const uint8_t *)(frames[i] + 1) + RTE_PKTMBUF_HEADROOM;

		rte_prefetch0(frames[i]);
		rte_prefetch0(usual_data);
		if (!steers)
			rte_prefetch0(usual_data + RTE_CACHE_LINE_SIZE);
	}
	for (uint16_t i = 0; i < n; i++) {
		struct rte_mbuf *frame = frames[i];

		if (unlikely(steers || crossed) &&
		    ((crossed && frame->packet_type == SOFT_PTYPE_STEERED) ||
		     (frame->packet_type != SOFT_PTYPE_FORCED &&
		      !soft_frame_may_be_ours(dev, frame))))
			frames[foreign++] = frame;
		else if (unlikely(!sort_common(engine, &sorting, frame)) &&
			 !sort_rare(engine, &sorting, frame))
			frames[foreign++] = frame;
	}
	send_off(engine, &sorting);
	check_and_deliver(engine, &sorting, crossed);
	rte_pktmbuf_free_bulk(sorting.spent, sorting.nb_spent);
	return foreign != 0 && steers ? soft_raw_input(engine, frames, foreign) : foreign;
}
