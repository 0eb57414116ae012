/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The responder's path for a run of one-packet messages whose headers are alike up to the PSN.
 * It makes the checks of responder.c, those of the shared bytes once, and leaves to that file the
 * first packet that is not plainly in order and allowed.
 */

#include "receive.h"
#include "transport.h"

#define BTH_AT 28 /* After IPv4 and UDP. */

/* The last key looked up; nothing can change it during a pass. */
struct last_key {
	const struct soft_key *region;
	rte_be32_t key;
};

static __rte_always_inline uint8_t *
resolve(const struct soft_qp *qp, struct last_key *last, rte_be32_t key, uint64_t va,
	uint32_t length, uint32_t access)
{
	if (unlikely(key != last->key || last->region == NULL)) {
		*last = (struct last_key){
			soft_key_of_region(qp->engine->dev, qp->pd, rte_be_to_cpu_32(key), access),
			key};
		if (last->region == NULL)
			return NULL;
	}
	return likely(soft_key_covers(last->region, va, length)) ?
		       (uint8_t *)(last->region->host + (va - last->region->iova)) :
		       NULL;
}

static __rte_always_inline bool
place_write(struct soft_qp *qp, struct last_key *last, const struct roce_bth *bth, uint32_t length)
{
	const struct roce_reth *reth = (const void *)(bth + 1);
	uint8_t *to = resolve(qp, last, reth->rkey, rte_be_to_cpu_64(reth->va), length,
			      RTE_RDMA_ACCESS_REMOTE_WRITE);

	if (unlikely(to == NULL || reth->length != rte_cpu_to_be_32(length)))
		return false;
	soft_place_ordered(NULL, to, (const uint8_t *)(reth + 1), length);
	return true;
}

static __rte_always_inline bool
place_send(struct soft_qp *qp, struct last_key *last, const struct roce_bth *bth, uint32_t length)
{
	uint32_t index = qp->resp.taken;
	const struct wqe_data_seg *seg = wqe_rq_entry(&qp->rq, index);
	uint32_t capacity = rte_be_to_cpu_32(seg->byte_count);
	struct soft_cq_ring *ring = qp->recv_ring;
	struct soft_cqe *entry;
	uint8_t *to;

	if (unlikely(seg[1].lkey != RTE_BE32(WQE_LKEY_END) || capacity < length))
		return false;
	to = resolve(qp, last, seg->lkey, rte_be_to_cpu_64(seg->addr), capacity,
		     RTE_RDMA_ACCESS_LOCAL_WRITE);
	entry = likely(to != NULL) ? soft_cqe_begin(qp, ring) : NULL;
	if (unlikely(entry == NULL))
		return false;
	soft_copy(to, (const uint8_t *)(bth + 1), length);
	entry->wr_id = qp->rq.wr_ids[index & qp->rq.mask];
	entry->tail = &qp->rq.tail;
	entry->cqe.wqe_index = rte_cpu_to_be_16(index);
	entry->cqe.byte_cnt = rte_cpu_to_be_32(length);
	qp->resp.taken = index + 1;
	soft_cqe_publish(qp->engine, ring, entry, WQE_CQE_RECV_SEND,
			 bth->flags & ROCE_BTH_SOLICITED);
	return true;
}

static __rte_always_inline unsigned int
execute_run(struct soft_qp *qp, const struct roce_icrc_job *packets, unsigned int count,
	    uint32_t length, const bool writes)
{
	struct soft_responder *resp = &qp->resp;
	struct last_key last = {NULL, 0};
	uint32_t psn = resp->psn, asks = 0;
	unsigned int n;

	for (n = 0; n < count; n++, psn++) {
		const struct roce_bth *bth = (const void *)(packets[n].l3 + BTH_AT);
		uint32_t word = rte_be_to_cpu_32(bth->psn);

		if (unlikely(((word ^ psn) & ROCE_24_BITS) != 0 ||
			     !(writes ? place_write(qp, &last, bth, length) :
					place_send(qp, &last, bth, length))))
			break;
		asks |= word;
	}
	resp->psn = psn;
	resp->msn += n;
	if (asks & ROCE_BTH_ACK_REQUEST) {
		resp->answer = ROCE_AETH_ACK_NO_CREDITS;
		soft_qp_answer_later(qp);
	}
	return n;
}

unsigned int
soft_receive_short(struct soft_qp *qp, const struct roce_packet *first,
		   const struct roce_icrc_job *packets, unsigned int count)
{
	struct soft_responder *resp = &qp->resp;
	uint32_t length = first->payload_len;

	if (resp->message_kind != 0 || resp->gap != SOFT_GAP_NONE || resp->nb_replies != 0 ||
	    length - 1 >= qp->mtu)
		return 0;
	if (first->bth->opcode == ROCE_WRITE_ONLY && (qp->access & RTE_RDMA_ACCESS_REMOTE_WRITE))
		return execute_run(qp, packets, count, length, true);
	if (first->bth->opcode != ROCE_SEND_ONLY || resp->receive.taken || qp->takes_mbufs)
		return 0;
	if (resp->known_head - resp->taken < count)
		soft_receive_look(qp);
	return execute_run(qp, packets, RTE_MIN(count, resp->known_head - resp->taken), length,
			   false);
}
