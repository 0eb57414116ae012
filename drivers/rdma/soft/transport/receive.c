/* SPDX-License-Identifier: BSD-3-Clause */

#include "receive.h"

bool
soft_receive_take_shared(struct soft_qp *qp, struct soft_srq *srq)
{
	struct soft_receive *receive = &qp->resp.receive;
	struct wqe_rq *rq = &srq->rq;
	uint32_t index = rq->tail;
	const struct wqe_data_seg *seg = wqe_rq_entry(rq, index);

	if (index == srq->known_head || srq->limit != 0)
		srq->known_head = __atomic_load_n(&rq->head, __ATOMIC_ACQUIRE);
	if (index == srq->known_head)
		return false;
	for (uint32_t i = 0; i < rq->max_sge; i++) {
		qp->resp.srq_copy[i] = seg[i];
		if (seg[i].lkey == RTE_BE32(WQE_LKEY_END))
			break;
	}
	receive->segs = qp->resp.srq_copy;
	receive->nb_segs = rq->max_sge;
	receive->pd = srq->base.pd;
	receive->cq_ring = srq->cq_ring != NULL ? srq->cq_ring : qp->recv_ring;
	receive->wr_id = rq->wr_ids[index & rq->mask];
	receive->shared = true;
	receive->taken = true;
	__atomic_store_n(&rq->tail, index + 1, __ATOMIC_RELEASE);
	if (srq->known_head - (index + 1) < srq->limit) {
		srq->limit = 0;
		soft_raise(qp->engine, &srq->base.obj, RTE_RDMA_EVENT_SRQ_LIMIT_REACHED);
	}
	return true;
}

bool
soft_receive_take_rare(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;

	if (qp->takes_mbufs) {
		if (resp->taken - __atomic_load_n(&qp->rq.tail, __ATOMIC_ACQUIRE) >= qp->rq.depth)
			return false;
		resp->known_head = ++resp->taken;
		resp->receive.taken = true;
		return true;
	}
	if (qp->srq != NULL)
		return soft_receive_take_shared(qp, qp->srq);
	soft_receive_look(qp);
	if (resp->known_head == resp->taken)
		return false;
	soft_receive_take_posted(qp);
	return true;
}

static uint32_t
list_length(const struct wqe_data_seg *segs, uint32_t *nb_segs)
{
	uint32_t length = 0, i;

	for (i = 0; i < *nb_segs && segs[i].lkey != RTE_BE32(WQE_LKEY_END); i++)
		length += rte_be_to_cpu_32(segs[i].byte_count);
	*nb_segs = i;
	return length;
}

uint32_t
soft_receive_capacity(const struct soft_qp *qp)
{
	const struct soft_receive *receive = &qp->resp.receive;
	uint32_t nb_segs = receive->nb_segs;
	const struct wqe_rq *shared;

	if (qp->takes_mbufs)
		return ROCE_MAX_MESSAGE;
	if (receive->taken)
		return list_length(receive->segs, &nb_segs);
	shared = &qp->srq->rq;
	nb_segs = shared->max_sge;
	return list_length(wqe_rq_entry(shared, shared->tail), &nb_segs);
}

uint8_t
soft_scatter(struct soft_qp *qp, const struct rte_rdma_pd *pd, const struct wqe_data_seg *segs,
	     uint32_t nb_segs, uint32_t offset, const uint8_t *data, uint32_t length)
{
	struct {
		uint8_t *to;
		uint32_t length;
	} pieces[WQE_MAX_SGE];
	uint32_t capacity = list_length(segs, &nb_segs);
	uint32_t nb_pieces = 0, left = length;
	bool first_packet = offset == 0;

	if (length > capacity - offset)
		return WQE_ERR_LOCAL_LENGTH;
	for (uint32_t i = 0; i < nb_segs; i++) {
		uint32_t size = rte_be_to_cpu_32(segs[i].byte_count);
		uint32_t skipped = RTE_MIN(offset, size);
		uint32_t used = RTE_MIN(left, size - skipped);
		uint8_t *to;

		offset -= skipped;
		left -= used;
		if (used == 0 && !first_packet)
			continue;
		to = soft_seg_resolve(qp, pd, &segs[i], skipped, first_packet ? size : used,
				      RTE_RDMA_ACCESS_LOCAL_WRITE);
		if (to == NULL)
			return WQE_ERR_LOCAL_PROTECTION;
		pieces[nb_pieces].to = to;
		pieces[nb_pieces++].length = used;
	}
	for (uint32_t i = 0; i < nb_pieces; i++) {
		if (likely(!qp->guarded))
			soft_copy(pieces[i].to, data, pieces[i].length);
		else if (!soft_guarded_write(pieces[i].to, data, pieces[i].length))
			return WQE_ERR_LOCAL_PROTECTION;
		data += pieces[i].length;
	}
	return WQE_OK;
}

uint8_t
soft_receive_place_rare(struct soft_qp *qp, struct rte_mbuf **frame, const uint8_t *data,
			uint32_t length)
{
	struct soft_receive *receive = &qp->resp.receive;
	uint8_t syndrome;

	if (qp->takes_mbufs)
		return soft_receive_place_in_mbufs(qp, frame, data, length);
	syndrome = soft_scatter(qp, receive->pd, receive->segs, receive->nb_segs, receive->placed,
				data, length);
	if (syndrome == WQE_OK)
		receive->placed += length;
	return syndrome;
}

void
soft_receive_restart(struct soft_qp *qp)
{
	struct soft_receive *receive = &qp->resp.receive;

	soft_receive_refund(qp);
	rte_pktmbuf_free(receive->mbuf);
	receive->mbuf = NULL;
	receive->placed = 0;
}

void
soft_receive_fail(struct soft_qp *qp, uint8_t syndrome)
{
	struct soft_cqe *entry;

	if (!qp->resp.receive.taken)
		return;
	soft_receive_restart(qp);
	entry = soft_receive_completion(qp);
	if (entry != NULL) {
		entry->cqe.syndrome = syndrome;
		soft_receive_publish(qp, entry, WQE_CQE_ERROR, true);
	}
	qp->resp.receive.taken = false;
}

void
soft_receive_flush(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;

	soft_receive_fail(qp, WQE_ERR_FLUSHED);
	if (qp->takes_mbufs)
		return;
	resp->known_head = __atomic_load_n(&qp->rq.head, __ATOMIC_SEQ_CST);
	while (resp->taken != resp->known_head) {
		soft_receive_take_posted(qp);
		soft_receive_fail(qp, WQE_ERR_FLUSHED);
	}
}
