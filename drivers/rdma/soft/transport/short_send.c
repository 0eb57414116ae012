/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The requester's path for small messages: one registered buffer in one short packet. A run of
 * requests that are alike shares one header template and one key lookup.
 */

#include <rte_prefetch.h>

#include "template.h"

#define PREFETCHED_WQES 16

/* What the requests of a run have in common. */
struct run {
	uint8_t headers[TEMPLATE_LEN];
	const struct soft_key *key;
	uint64_t length_and_key; /* As the data segment has them. */
	uint32_t length;
	uint8_t opcode;
	bool has_imm;
};

/* Take the run's requests from the ring, up to `most`, and note where their payloads lie. */
static __rte_always_inline unsigned int
fetch_run(struct soft_qp *qp, const struct run *run, unsigned int most, const uint8_t **payloads,
	  const bool writes)
{
	const uint32_t units = writes ? 3 : 2;
	const uint64_t iova = run->key->iova, last_offset = run->key->length - run->length,
		       length_and_key = run->length_and_key;
	const uintptr_t host = run->key->host;
	const uint32_t slot = qp->req.fetched & qp->sq.mask, stride = 1u << qp->sq.stride_shift;
	const rte_be32_t first_word =
		rte_cpu_to_be_32(wqe_sq_owner(&qp->sq, qp->req.fetched) | run->opcode);
	const struct wqe_ctrl_seg *ctrl = wqe_sq_entry(&qp->sq, slot);
	const struct soft_send first = {
		qp->req.psn_next, 1, run->length, run->opcode, WQE_OK, 0, 0};
	struct soft_send *sends = qp->req.sends + slot;
	vector send = *(const vector *)&first;
	unsigned int n;

	RTE_BUILD_BUG_ON(sizeof(first) != sizeof(send) || offsetof(struct soft_send, psn) != 0);
	/* A run ends where the ring does. */
	most = RTE_MIN(most, qp->sq.mask + 1 - slot);
	for (n = 0;
	     n < most && __atomic_load_n(&ctrl->owner_opcode, __ATOMIC_ACQUIRE) == first_word;
	     n++, send += (vector){1}) {
		const struct wqe_data_seg *seg = (const struct wqe_data_seg *)ctrl + units - 1;
		const uint64_t offset = rte_be_to_cpu_64(seg->addr) - iova;
		const rte_be32_t flags = ctrl->srcrb_flags;

		if (unlikely(ctrl->fence_size != units ||
			     (flags & ~RTE_BE32(WQE_CTRL_SIGNALED)) != 0 ||
			     memcmp(seg, &length_and_key, sizeof(length_and_key)) != 0 ||
			     offset > last_offset))
			break;
		payloads[n] = (const uint8_t *)(host + offset);
		*(vector *)&sends[n] = send;
		if (unlikely(flags != 0))
			sends[n].flags = SOFT_SEND_SIGNALED;
		ctrl = RTE_PTR_ADD(ctrl, stride);
	}
	return n;
}

/*
 * Build the frames, from mbufs that are in the stash. Each round loads before it stores: where
 * speculative store bypass is off, as under many hypervisors, a load waits for earlier stores.
 *
 * @param plain The payload fills two to four vectors, and needs no pad and no immediate.
 */
static __rte_always_inline void
build_run(struct soft_qp *qp, const struct run *run, unsigned int count,
	  const uint8_t *const *payloads, const bool writes, const bool plain)
{
	const size_t length = run->length, stride = (size_t)1 << qp->sq.stride_shift;
	const size_t imm_at = BTH_END + (writes ? sizeof(struct roce_reth) : 0);
	const size_t payload_at = imm_at + (!plain && run->has_imm ? ROCE_WORD_LEN : 0);
	const uint32_t frame_len = payload_at + RTE_ALIGN_CEIL(length, 4) + ROCE_ICRC_LEN;
	const vector *template = (const vector *)run->headers;
	const vector h0 = template[0], h1 = template[1], h2 = template[2], h3 = template[3];
	struct soft_engine *engine = qp->engine;
	struct rte_mbuf **from = engine->stash + engine->nb_stashed - 1,
			**to = engine->tx + engine->nb_tx;
	struct rte_mbuf *const *prefetch_while = engine->stash + SOFT_PREFETCH_AHEAD;
	struct roce_icrc_job *jobs = engine->unsealed + engine->nb_unsealed;
	const struct roce_icrc_job job = {NULL, frame_len - RTE_ETHER_HDR_LEN - ROCE_ICRC_LEN,
					  ROCE_NET_IPV4};
	const size_t data_at = RTE_PTR_DIFF((*from)->buf_addr, *from) + RTE_PKTMBUF_HEADROOM;
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, qp->req.fetched);
	const struct {
		uint64_t rearm_data, ol_flags;
	} rearm = {engine->mbuf_rearm, 0};
	const struct {
		uint32_t packet_type, pkt_len;
		uint16_t data_len, vlan_tci;
		uint32_t hash;
	} lengths = {0, frame_len, frame_len, 0, 0};
	const vector m0 = *(const vector *)&rearm, m1 = *(const vector *)&lengths;
	const vector j = *(const vector *)&job, reth_length = {0, 0, 0, rte_cpu_to_be_32(length)};
	const uint32_t psn = qp->req.psn_next;

	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, packet_type) !=
			 offsetof(struct rte_mbuf, rearm_data) + sizeof(vector));
	RTE_BUILD_BUG_ON(offsetof(struct rte_mbuf, data_len) !=
			 offsetof(struct rte_mbuf, packet_type) + 2 * sizeof(uint32_t));
	RTE_BUILD_BUG_ON(sizeof(job) != sizeof(j));
	for (size_t n = 0; n < count; n++, from--, ctrl = RTE_PTR_ADD(ctrl, stride)) {
		struct rte_mbuf *mbuf = *from;
		uint8_t *data = (uint8_t *)mbuf + data_at;
		vector *fields = RTE_PTR_ADD(mbuf, offsetof(struct rte_mbuf, rearm_data));
		const vector remote = *(const vector *)(ctrl + 1);
		const rte_be32_t imm = ctrl->imm;
		const uint8_t *payload = payloads[n];
		vector p0, p1, p2, p3;

		if (plain) {
			p0 = ((const vector *)payload)[0];
			p1 = ((const vector *)payload)[1];
			p2 = ((const vector *)(payload + length))[-2];
			p3 = ((const vector *)(payload + length))[-1];
		}
		if (likely(from >= prefetch_while))
			soft_frame_prefetch(from[-SOFT_PREFETCH_AHEAD],
					    plain ? writes : frame_len > 2 * RTE_CACHE_LINE_SIZE);
		fields[0] = m0;
		fields[1] = m1;
		((vector *)data)[0] = h0;
		((vector *)data)[1] = h1;
		((vector *)data)[2] = h2;
		((vector *)data)[3] = h3;
		roce_store32(data + PSN_AT, (psn + n) & ROCE_24_BITS);
		if (writes)
			*(vector *)(data + BTH_END) =
				(remote & (vector){~0u, ~0u, ~0u}) | reth_length;
		if (plain) {
			((vector *)(data + payload_at))[0] = p0;
			((vector *)(data + payload_at))[1] = p1;
			((vector *)(data + payload_at + length))[-2] = p2;
			((vector *)(data + payload_at + length))[-1] = p3;
		} else {
			memcpy(data + imm_at, &imm, sizeof(imm));
			memcpy(data + payload_at, payload, length);
			memset(data + payload_at + length, 0, ROCE_ICRC_LEN);
		}
		to[n] = mbuf;
		*(vector *)&jobs[n] = j;
		jobs[n].l3 = data + RTE_ETHER_HDR_LEN;
	}
	/* The run leaves as one burst. A peer that is quicker than the link would answer each. */
	roce_store32(jobs[count - 1].l3 - RTE_ETHER_HDR_LEN + PSN_AT,
		     ((psn + count - 1) & ROCE_24_BITS) | ROCE_BTH_ACK_REQUEST);
}

static __rte_always_inline unsigned int
send_run(struct soft_qp *qp, const struct run *run, unsigned int most, const bool writes)
{
	struct soft_engine *engine = qp->engine;
	const uint8_t *payloads[SOFT_BURST];
	unsigned int n = fetch_run(qp, run, most, payloads, writes);

	if (n == 0)
		return 0;
	if (run->length - 2 * sizeof(vector) <= 2 * sizeof(vector) && run->length % 4 == 0 &&
	    !run->has_imm)
		build_run(qp, run, n, payloads, writes, true);
	else
		build_run(qp, run, n, payloads, writes, false);
	engine->nb_stashed -= n;
	engine->nb_tx += n;
	engine->nb_unsealed += n;
	qp->req.sending = qp->req.fetched += n;
	qp->req.psn_fetch = qp->req.psn_high = qp->req.psn_next += n;
	soft_count(qp, SOFT_C_SENT_PKTS, n);
	soft_count(qp, SOFT_C_SENT_BYTES, (uint64_t)n * run->length);
	return n;
}

/* Describe the run that a posted WQE starts. @return false if it is not such a request. */
static __rte_always_inline bool
plan_run(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, struct run *run)
{
	static const uint8_t wire_opcodes[] = {ROCE_WRITE_ONLY, ROCE_WRITE_ONLY_IMM, ROCE_SEND_ONLY,
					       ROCE_SEND_ONLY_IMM};
	const struct soft_dev *dev = qp->engine->dev;
	uint8_t opcode = rte_be_to_cpu_32(ctrl->owner_opcode) & WQE_OP_MASK;
	const struct wqe_data_seg *seg =
		(const struct wqe_data_seg *)ctrl + (opcode <= WQE_OP_WRITE_IMM ? 2 : 1);

	if (opcode < WQE_OP_WRITE || opcode > WQE_OP_SEND_IMM || soft_wqe_end(ctrl) != seg + 1)
		return false;
	run->length = rte_be_to_cpu_32(seg->byte_count);
	if (run->length >= SOFT_FUSED_MIN)
		return false;
	run->key = soft_key_of_region(dev, qp->pd, rte_be_to_cpu_32(seg->lkey), 0);
	if (unlikely(run->key == NULL || run->key->length < run->length))
		return false;
	memcpy(&run->length_and_key, seg, sizeof(run->length_and_key));
	run->opcode = opcode;
	run->has_imm = opcode == WQE_OP_WRITE_IMM || opcode == WQE_OP_SEND_IMM;
	soft_template_fill(qp, run->headers, wire_opcodes[opcode - WQE_OP_WRITE], run->length);
	return true;
}

/* Among many busy QPs, a queue has left the nearer caches by the time that its turn comes. */
static void
prefetch_queue(const struct soft_qp *qp)
{
	const uint32_t per_line = RTE_CACHE_LINE_SIZE / sizeof(struct soft_send);
	const struct soft_qp *later = TAILQ_NEXT(qp, turn);
	const uint32_t first = qp->req.fetched;

	for (uint32_t i = first; i != first + PREFETCHED_WQES; i++)
		rte_prefetch0(soft_wqe_at(qp, i));
	for (uint32_t i = first; i != first + PREFETCHED_WQES; i += per_line)
		rte_prefetch0(soft_send_at(qp, i));
	if (later != NULL) {
		rte_prefetch0(&later->turn);
		rte_prefetch0(&later->req);
		rte_prefetch0(&later->sq);
		rte_prefetch0(&later->path);
		rte_prefetch0(later->counters);
	}
}

unsigned int
soft_send_short(struct soft_qp *qp, unsigned int budget)
{
	const struct soft_requester *req = &qp->req;
	struct soft_engine *engine = qp->engine;
	unsigned int sent = 0, n;
	struct run run;

	if (!soft_qp_sends_runs(qp) || qp->state != RTE_RDMA_QPS_RTS || req->synchronised ||
	    req->looping)
		return 0;
	do {
		const struct wqe_ctrl_seg *ctrl = soft_wqe_if_posted(qp, req->fetched);

		if (ctrl == NULL || !plan_run(qp, ctrl, &run) ||
		    (engine->nb_stashed == 0 && !soft_engine_restock(engine)))
			break;
		n = RTE_MIN(budget - sent, (unsigned int)engine->nb_stashed);
		n = run.opcode <= WQE_OP_WRITE_IMM ? send_run(qp, &run, n, true) :
						     send_run(qp, &run, n, false);
		sent += n;
	} while (n != 0 && sent < budget);
	if (sent >= PREFETCHED_WQES && !TAILQ_EMPTY(&engine->runnable))
		prefetch_queue(TAILQ_FIRST(&engine->runnable));
	return sent;
}
