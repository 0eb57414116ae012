/* SPDX-License-Identifier: BSD-3-Clause */

/* Received frames: find out whose they are, and sort them into runs that are alike. */

#include <rte_ip.h>
#include <rte_prefetch.h>

#include "soft_raw.h"
#include "sorting.h"
#include "transport/frame.h"

/* Bytes checked before they are delivered, so that the copy finds them in the first cache. */
#define CHECK_BYTES 8192

/* Ethernet, IPv4, UDP, and the BTH up to its PSN; the first two bytes cannot matter. */
#define ALIKE_FROM 2
#define ALIKE_LEN 48

typedef uint64_t vector __attribute__((vector_size(16), aligned(1)));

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
	    soft_group_of(dev, packet) != NULL) {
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

	/* A run is freed as one, which a count that another owner may lower would not allow. */
	if (most == 0 || unlikely(rte_mbuf_refcnt_read(first) != 1 ||
				  job.l3 != (uint8_t *)first->buf_addr + l3_at))
		return 0;
	if (first->data_len < ROCE_ICRC_LONG_FRAME && unlikely(most * job.len > CHECK_BYTES))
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
	/* A forwarder's burst seldom has a frame of the device's own. */
	while (unlikely(steers) && foreign < n && plainly_foreign(dev, frames[foreign], crossed))
		foreign++;
	for (unsigned int i = foreign; i < n;) {
		struct rte_mbuf *frame = frames[i++];
		const bool is_long = frame->pkt_len >= ROCE_ICRC_LONG_FRAME;

		if (unlikely(steers || crossed) && plainly_foreign(dev, frame, crossed))
			frames[foreign++] = frame;
		else if (likely(sort_common(engine, &sorting, frame)))
			i += sort_alike(&sorting, frame, frames + i, n - i);
		else if (!sort_rare(engine, &sorting, frame))
			frames[foreign++] = frame;
		if (sorting.nb_jobs != 0 &&
		    (i == n || is_long != (frames[i]->pkt_len >= ROCE_ICRC_LONG_FRAME) ||
		     (!is_long && sorting.bytes >= CHECK_BYTES)))
			soft_check_and_deliver(engine, &sorting, is_long, crossed);
	}
	send_off(engine, &sorting);
	if (sorting.nb_spent != 0)
		soft_free_spent(engine, &sorting);
	return foreign != 0 && steers ? soft_raw_input(engine, frames, foreign) : foreign;
}
