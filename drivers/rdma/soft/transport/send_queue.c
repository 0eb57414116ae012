/* SPDX-License-Identifier: BSD-3-Clause */

#include "send_queue.h"
#include "copy.h"
#include "transport.h"

static inline uint8_t
opcode_of(const struct wqe_ctrl_seg *ctrl)
{
	return rte_be_to_cpu_32(ctrl->owner_opcode) & WQE_OP_MASK;
}

static inline uint32_t
seg_length(const struct wqe_data_seg *seg)
{
	return rte_be_to_cpu_32(seg->byte_count) & ~WQE_INLINE;
}

static inline bool
seg_is_inline(const struct wqe_data_seg *seg)
{
	return seg->byte_count & RTE_BE32(WQE_INLINE);
}

static inline bool
seg_is_mbuf(const struct wqe_data_seg *seg)
{
	return !seg_is_inline(seg) && seg->lkey == RTE_BE32(WQE_LKEY_MBUF);
}

static inline struct rte_mbuf *
seg_mbuf(const struct wqe_data_seg *seg)
{
	return (struct rte_mbuf *)(uintptr_t)rte_be_to_cpu_64(seg->addr);
}

static inline const struct wqe_data_seg *
seg_after(const struct wqe_data_seg *seg)
{
	return seg + (seg_is_inline(seg) ? (seg_length(seg) + sizeof(seg->byte_count) + WQE_UNIT -
					    1) / WQE_UNIT :
					   1);
}

uint32_t
soft_gather_next(struct soft_qp *qp, struct soft_gather *gather, uint32_t wanted,
		 const uint8_t **piece)
{
	for (;;) {
		const struct wqe_data_seg *seg = gather->seg;
		uint32_t length, skip = gather->skip;

		if (gather->mbuf != NULL && gather->mbuf->next != NULL) {
			gather->mbuf = gather->mbuf->next;
		} else {
			gather->mbuf = seg_is_mbuf(seg) ? seg_mbuf(seg) : NULL;
			gather->seg = seg_after(seg);
		}
		length = gather->mbuf != NULL ? gather->mbuf->data_len : seg_length(seg);
		if (skip >= length) {
			gather->skip -= length;
			continue;
		}
		gather->skip = 0;
		length = RTE_MIN(length - skip, wanted);
		if (gather->mbuf != NULL)
			*piece = rte_pktmbuf_mtod_offset(gather->mbuf, const uint8_t *, skip);
		else if (seg_is_inline(seg))
			*piece = (const uint8_t *)seg + sizeof(seg->byte_count) + skip;
		else
			*piece = soft_seg_resolve(qp, qp->pd, seg, skip, length, 0);
		return *piece == NULL ? 0 : length;
	}
}

bool
soft_gather_copy(struct soft_qp *qp, struct soft_gather *gather, uint8_t *to, uint32_t length)
{
	while (length != 0) {
		const uint8_t *piece;
		uint32_t piece_len = soft_gather_next(qp, gather, length, &piece);

		if (piece_len == 0)
			return false;
		if (likely(!qp->guarded))
			soft_copy(to, piece, piece_len);
		else if (!soft_guarded_read(to, piece, piece_len))
			return false;
		to += piece_len;
		length -= piece_len;
	}
	return true;
}

static bool
chain_has_length(const struct rte_mbuf *mbuf, uint32_t length)
{
	uint64_t sum = 0;

	for (; mbuf != NULL; mbuf = mbuf->next)
		sum += mbuf->data_len;
	return sum == length;
}

/* Add up the list, and check it whole, so that a bad entry fails the request before any packet. */
static void
measure_list(struct soft_qp *qp, struct soft_send *send, const struct wqe_ctrl_seg *ctrl,
	     uint32_t access)
{
	const struct wqe_data_seg *end = soft_wqe_end(ctrl);

	for (const struct wqe_data_seg *seg = soft_wqe_data(qp, ctrl, send->opcode); seg < end;
	     seg = seg_after(seg)) {
		uint32_t length = seg_length(seg);

		send->length += length;
		if (seg_is_mbuf(seg)) {
			send->flags |= SOFT_SEND_MBUFS;
			if (!chain_has_length(seg_mbuf(seg), length))
				send->syndrome = WQE_ERR_LOCAL_LENGTH;
		} else if (!seg_is_inline(seg) &&
			   soft_seg_resolve(qp, qp->pd, seg, 0, length, access) == NULL) {
			send->syndrome = WQE_ERR_LOCAL_PROTECTION;
		}
	}
}

static uint32_t
completions_ever(const struct soft_cq *cq)
{
	uint32_t total = 0;

	for (const struct soft_cq_ring *ring = __atomic_load_n(&cq->rings, __ATOMIC_ACQUIRE);
	     ring != NULL; ring = ring->next)
		total += __atomic_load_n(&ring->total, __ATOMIC_ACQUIRE);
	return total;
}

/* @return false while it must wait. */
static bool
execute_wait(struct soft_qp *qp, struct soft_send *send, const struct wqe_sync_seg *seg)
{
	const struct soft_cq *cq = SOFT_TABLE_GET(&qp->engine->dev->cqs,
						  rte_be_to_cpu_32(seg->number), struct soft_cq);

	if (cq == NULL) {
		send->syndrome = WQE_ERR_LOCAL_QP_OP;
	} else if ((int32_t)(completions_ever(cq) - rte_be_to_cpu_32(seg->count)) < 0) {
		soft_qp_park(qp);
		return false;
	}
	return true;
}

static uint8_t
execute_enable(struct soft_qp *qp, bool sends, const struct wqe_sync_seg *seg)
{
	struct soft_qp *target = SOFT_TABLE_GET(&qp->engine->dev->qps,
						rte_be_to_cpu_32(seg->number), struct soft_qp);

	if (target == NULL ||
	    !__atomic_load_n(sends ? &target->req.synchronised : &target->resp.synchronised,
			     __ATOMIC_RELAXED))
		return WQE_ERR_LOCAL_QP_OP;
	__atomic_add_fetch(sends ? &target->req.enabled : &target->resp.enabled,
			   rte_be_to_cpu_32(seg->count), __ATOMIC_RELEASE);
	if (sends)
		wqe_doorbell_ring(&target->doorbell);
	return WQE_OK;
}

static void
plan_answered(struct soft_qp *qp, struct soft_send *send)
{
	send->flags |= SOFT_SEND_ANSWERED;
	send->packets = soft_packets_for(qp, send->length);
	/* The size stays for the whole READ, which if it is long will outlast a small window. */
	send->part_packets =
		RTE_MIN(RTE_MAX(qp->req.window, send->packets / SOFT_READ_PART),
			RTE_MIN(qp->engine->dev->args->window, (uint32_t)SOFT_READ_PART));
	/* A READ in parts first reads its last byte, so that a bad range brings no data at all. */
	if (send->packets > send->part_packets)
		send->packets++;
	if (qp->req.max_requests == 0) {
		RTE_RDMA_LOG(
			ERR,
			"%s: QP %#x cannot READ or do atomics: its max_rd_atomic is 0, which "
			"comes of a connection's initiator_depth or the peer's responder_resources",
			qp->engine->dev->base.info.name, qp->entry.id);
		send->syndrome = WQE_ERR_LOCAL_QP_OP;
	}
}

/* @return false while it must wait. */
static __rte_noinline bool
plan(struct soft_qp *qp, struct soft_send *send, const struct wqe_ctrl_seg *ctrl)
{
	const void *first_seg = ctrl + 1;

	switch (send->opcode) {
	case WQE_OP_READ:
	case WQE_OP_COMPARE_SWAP:
	case WQE_OP_FETCH_ADD:
	case WQE_OP_FLUSH:
	case WQE_OP_ATOMIC_WRITE:
		measure_list(qp, send, ctrl, RTE_RDMA_ACCESS_LOCAL_WRITE);
		plan_answered(qp, send);
		break;
	case WQE_OP_BIND_MW:
		send->syndrome = soft_window_bind(qp, first_seg);
		if (send->syndrome == SOFT_WINDOW_BUSY) {
			soft_qp_park(qp);
			return false;
		}
		break;
	case WQE_OP_LOCAL_INV:
		if (!soft_window_invalidate(
			    qp,
			    rte_be_to_cpu_32(((const struct wqe_local_inv_seg *)first_seg)->key)))
			send->syndrome = WQE_ERR_LOCAL_QP_OP;
		break;
	case WQE_OP_CQ_WAIT:
		return execute_wait(qp, send, first_seg);
	case WQE_OP_SEND_ENABLE:
	case WQE_OP_RECV_ENABLE:
		send->syndrome = execute_enable(qp, send->opcode == WQE_OP_SEND_ENABLE, first_seg);
		break;
	default:
		measure_list(qp, send, ctrl, 0);
		send->packets = qp->service == ROCE_UD ? 1 : soft_packets_for(qp, send->length);
	}
	if (send->syndrome != WQE_OK)
		send->packets = 0;
	return true;
}

static __rte_noinline bool
may_start(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl)
{
	struct soft_requester *req = &qp->req;
	bool looping = ctrl->srcrb_flags & RTE_BE32(WQE_CTRL_LOOPBACK);

	if (req->synchronised &&
	    (int32_t)(__atomic_load_n(&req->enabled, __ATOMIC_ACQUIRE) - req->fetched) <= 0)
		return false;
	if ((ctrl->fence_size & WQE_FENCE) && req->requests_out != 0)
		return false;
	/* A resend must go the way that the packet first went. */
	if (looping != req->looping && soft_qp_is_reliable(qp) && req->psn_done != req->psn_fetch)
		return false;
	req->looping = looping;
	return true;
}

bool
soft_sq_fetch(struct soft_qp *qp)
{
	struct soft_requester *req = &qp->req;
	const struct wqe_ctrl_seg *ctrl = soft_wqe_if_posted(qp, req->fetched);
	struct soft_send *send = soft_send_at(qp, req->fetched);

	if (ctrl == NULL || unlikely(qp->state != RTE_RDMA_QPS_RTS))
		return false;
	if (unlikely(req->synchronised || req->looping || (ctrl->fence_size & WQE_FENCE) ||
		     (ctrl->srcrb_flags & RTE_BE32(WQE_CTRL_LOOPBACK))) &&
	    !may_start(qp, ctrl))
		return false;
	*send = (struct soft_send){
		.psn = req->psn_fetch,
		.opcode = opcode_of(ctrl),
		.flags = ctrl->srcrb_flags & RTE_BE32(WQE_CTRL_SIGNALED) ? SOFT_SEND_SIGNALED : 0,
	};
	if (!plan(qp, send, ctrl))
		return false;
	req->psn_fetch += send->packets;
	req->fetched++;
	return true;
}

static void
free_mbufs(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl)
{
	const struct wqe_data_seg *end = soft_wqe_end(ctrl);

	for (const struct wqe_data_seg *seg = soft_wqe_data(qp, ctrl, opcode_of(ctrl));
	     seg < end && seg_is_mbuf(seg); seg++)
		rte_pktmbuf_free(seg_mbuf(seg));
}

/* Pass the finished WQEs that need nothing done, and return the index of the next. */
static __rte_always_inline uint32_t
skip_silent(struct soft_qp *qp)
{
	const uint32_t fetched = qp->req.fetched, done = qp->req.psn_done, mask = qp->sq.mask;
	const struct soft_send *sends = qp->req.sends;
	uint32_t index = qp->req.completed;

	while (index != fetched) {
		const struct soft_send *send = &sends[index & mask];

		if ((send->syndrome | (send->flags & ~SOFT_SEND_ANSWERED)) != 0 ||
		    soft_psn_before(done, send->psn + send->packets))
			break;
		index++;
	}
	qp->req.completed = index;
	return index;
}

void
soft_sq_retire(struct soft_qp *qp)
{
	struct soft_requester *req = &qp->req;

	while (skip_silent(qp) != req->fetched) {
		uint32_t index = req->completed;
		const struct soft_send *send = soft_send_at(qp, index);
		uint8_t syndrome = send->syndrome;

		if (likely(syndrome == WQE_OK) &&
		    soft_psn_before(req->psn_done, send->psn + send->packets))
			break;
		req->completed++;

		if (send->flags & SOFT_SEND_MBUFS)
			free_mbufs(qp, soft_wqe_at(qp, index));
		if ((syndrome != WQE_OK || (send->flags & SOFT_SEND_SIGNALED)) &&
		    unlikely(
			    !soft_complete_send(qp, index, send->opcode, send->length, syndrome))) {
			soft_qp_fail(qp, RTE_RDMA_EVENT_QP_FATAL);
			return;
		}
		if (unlikely(syndrome != WQE_OK)) {
			soft_qp_fail_sending(qp);
			return;
		}
	}
	if (unlikely(soft_psn_before(req->sending, req->completed)))
		req->sending = req->completed;
	if (unlikely(req->draining) && req->completed == req->fetched) {
		req->draining = false;
		if (req->notify_drained)
			soft_raise(qp->engine, &qp->base.obj, RTE_RDMA_EVENT_SQ_DRAINED);
	}
}

static void
drop_all(struct soft_qp *qp, bool complete)
{
	struct soft_requester *req = &qp->req;

	for (;; req->completed++) {
		const struct wqe_ctrl_seg *ctrl = soft_wqe_if_posted(qp, req->completed);

		if (ctrl == NULL)
			break;
		if (!soft_psn_before(req->completed, req->fetched) ||
		    (soft_send_at(qp, req->completed)->flags & SOFT_SEND_MBUFS))
			free_mbufs(qp, ctrl);
		if (complete)
			soft_complete_send(qp, req->completed, WQE_OP_NOP, 0, WQE_ERR_FLUSHED);
	}
	req->fetched = req->completed;
	__atomic_store_n(&req->enabled, req->completed, __ATOMIC_RELAXED);
	req->sending = req->completed;
	req->psn_fetch = req->psn_next;
	req->psn_high = req->psn_next;
	req->psn_done = req->psn_next;
	req->draining = false;
}

void
soft_sq_flush(struct soft_qp *qp)
{
	drop_all(qp, true);
}

void
soft_sq_abandon(struct soft_qp *qp)
{
	drop_all(qp, false);
}
