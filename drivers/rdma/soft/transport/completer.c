/* SPDX-License-Identifier: BSD-3-Clause */

/* The requester's side of ACKs, NAKs and responses. */

#include "receive.h"
#include "send_queue.h"
#include "transport.h"

void
soft_completer_advance(struct soft_qp *qp, uint32_t psn)
{
	struct soft_requester *req = &qp->req;

	if (unlikely(req->window < qp->engine->dev->args->window))
		soft_congestion_delivered(qp, psn - req->psn_done);
	req->psn_done = psn;
	if (unlikely(soft_psn_before(req->psn_next, psn)))
		req->psn_next = psn;
	if (soft_psn_before(req->psn_executed, psn))
		req->psn_executed = psn;
	soft_recovery_progress(qp);
	soft_sq_retire(qp);
	soft_qp_schedule(qp);
}

/* Everything before `psn` was executed. That completes requests up to the first that needs a
 * response. */
static void
note_executed(struct soft_qp *qp, uint32_t psn)
{
	struct soft_requester *req = &qp->req;
	uint32_t done;

	if (soft_psn_before(req->psn_executed, psn))
		req->psn_executed = psn;
	done = req->psn_executed;
	for (uint32_t i = req->completed; req->requests_out != 0 && i != req->fetched; i++) {
		const struct soft_send *send = soft_send_at(qp, i);

		if (!soft_psn_before(send->psn, done))
			break;
		if (send->flags & SOFT_SEND_ANSWERED) {
			done = send->psn;
			break;
		}
	}
	if (soft_psn_before(req->psn_done, done))
		soft_completer_advance(qp, done);
}

static void
fail_request(struct soft_qp *qp, uint32_t psn, uint8_t syndrome)
{
	soft_send_at(qp, soft_send_index_of(qp, psn))->syndrome = syndrome;
	soft_sq_retire(qp);
}

static uint8_t
place_response(struct soft_qp *qp, const struct soft_send *send, const struct soft_read_part *part,
	       const struct roce_packet *packet)
{
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, qp->req.completed);
	const struct wqe_data_seg *segs = soft_wqe_data(qp, ctrl, send->opcode);
	bool atomic = send->opcode == WQE_OP_COMPARE_SWAP || send->opcode == WQE_OP_FETCH_ADD;
	uint32_t length = RTE_MIN(part->length, (uint32_t)qp->mtu);
	const uint8_t *data = roce_packet_payload(packet);
	uint64_t original;
	uint8_t *to;

	if (unlikely(atomic != (packet->op.kind == ROCE_KIND_ATOMIC_ACK) ||
		     packet->payload_len != (atomic ? 0 : length)))
		return WQE_ERR_BAD_RESPONSE;
	if (unlikely(part->discarded || length == 0))
		return WQE_OK;
	if (unlikely(atomic)) {
		original = roce_load64(data - sizeof(original));
		data = (const uint8_t *)&original;
		length = sizeof(original);
	}
	if (unlikely(soft_wqe_end(ctrl) != segs + 1))
		return soft_scatter(qp, qp->pd, segs, soft_wqe_end(ctrl) - segs, part->offset, data,
				    length);
	to = soft_seg_resolve(qp, qp->pd, segs, part->offset, length, RTE_RDMA_ACCESS_LOCAL_WRITE);
	if (unlikely(to == NULL))
		return WQE_ERR_LOCAL_PROTECTION;
	if (unlikely(qp->guarded))
		return soft_guarded_write(to, data, length) ? WQE_OK : WQE_ERR_LOCAL_PROTECTION;
	soft_place_ordered(qp->engine, to, data, length);
	return WQE_OK;
}

uint8_t *
soft_completer_expects(struct soft_qp *qp, unsigned int count)
{
	const struct soft_requester *req = &qp->req;
	const struct soft_send *send = soft_send_at(qp, req->completed);
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, req->completed);
	const struct wqe_data_seg *seg = soft_wqe_data(qp, ctrl, WQE_OP_READ);
	struct soft_read_part part;

	if (req->psn_high - req->psn_done <= count || req->psn_executed != req->psn_done ||
	    req->read_gap != SOFT_GAP_NONE || send->opcode != WQE_OP_READ ||
	    send->syndrome != WQE_OK || soft_wqe_end(ctrl) != seg + 1)
		return NULL;
	part = soft_read_part_at(qp, send, req->psn_done);
	if (part.end_psn - req->psn_done <= count)
		return NULL;
	return soft_region_resolve(qp, qp->pd, rte_be_to_cpu_32(seg->lkey),
				   rte_be_to_cpu_64(seg->addr) + part.offset,
				   (uint64_t)count * qp->mtu, RTE_RDMA_ACCESS_LOCAL_WRITE);
}

/* The response to `psn_done`, which is the oldest WQE's. */
static void
accept_response(struct soft_qp *qp, const struct roce_packet *packet)
{
	struct soft_requester *req = &qp->req;
	struct soft_send *send = soft_send_at(qp, req->completed);
	uint8_t syndrome = WQE_ERR_BAD_RESPONSE;
	struct soft_read_part part;

	if (likely(send->flags & SOFT_SEND_ANSWERED)) {
		part = soft_read_part_at(qp, send, req->psn_done);
		syndrome = place_response(qp, send, &part, packet);
	}

	if (unlikely(syndrome != WQE_OK)) {
		fail_request(qp, req->psn_done, syndrome);
		return;
	}
	req->requests_out -= part.end_psn == req->psn_done + 1;
	soft_completer_advance(qp, req->psn_done + 1);
}

static bool
accept_held(struct soft_qp *qp, struct soft_rx *rx)
{
	accept_response(qp, &rx->packet);
	return qp->state != RTE_RDMA_QPS_ERR;
}

/* The responder is ahead of the responses that we have: use what is held, and see what is missing.
 */
static __rte_noinline void
catch_up(struct soft_qp *qp)
{
	struct soft_requester *req = &qp->req;
	struct soft_hold *held = &req->responses;

	if (qp->state == RTE_RDMA_QPS_ERR)
		return;
	do
		note_executed(qp, held->first != NULL ? held->first->psn : req->psn_executed);
	while (soft_hold_release(qp, held, req->psn_done, accept_held));
	if (qp->state != RTE_RDMA_QPS_ERR)
		soft_recovery_read_gap(qp);
}

static void
handle_response(struct soft_qp *qp, struct soft_rx *rx, uint32_t psn)
{
	struct soft_requester *req = &qp->req;

	if (psn != req->psn_done) {
		note_executed(qp, psn);
		if (unlikely(qp->state == RTE_RDMA_QPS_ERR))
			return;
	}
	if (likely(psn == req->psn_done))
		accept_response(qp, &rx->packet);
	else if (soft_hold_add(qp->engine, &req->responses, psn, rx) == SOFT_NOT_HELD)
		qp->engine->counters[SOFT_C_HOLD_FULL]++;
}

static void
handle_ack(struct soft_qp *qp, uint32_t psn, uint8_t syndrome)
{
	uint8_t kind = syndrome & ROCE_AETH_KIND_MASK;

	note_executed(qp, kind == ROCE_AETH_ACK ? psn + 1 : psn);
	if (unlikely(qp->state == RTE_RDMA_QPS_ERR))
		return;
	if (likely(kind == ROCE_AETH_ACK)) {
		if (unlikely(qp->req.repairing))
			soft_recovery_acknowledged(qp);
	} else if (kind == ROCE_AETH_RNR) {
		soft_recovery_rnr_nak(qp, psn, syndrome & ~ROCE_AETH_KIND_MASK);
	} else if (syndrome == ROCE_NAK_SEQUENCE) {
		soft_recovery_sequence_nak(qp, psn);
	} else if (syndrome == ROCE_NAK_INVALID_REQUEST) {
		fail_request(qp, psn, WQE_ERR_REMOTE_INVALID_REQUEST);
	} else if (syndrome == ROCE_NAK_ACCESS) {
		fail_request(qp, psn, WQE_ERR_REMOTE_ACCESS);
	} else {
		fail_request(qp, psn,
			     syndrome == ROCE_NAK_OPERATION ? WQE_ERR_REMOTE_OP :
							      WQE_ERR_BAD_RESPONSE);
	}
}

void
soft_completer_input(struct soft_qp *qp, struct soft_rx *rx)
{
	struct soft_requester *req = &qp->req;
	uint32_t psn = soft_rx_psn(rx, req->psn_done);

	if (unlikely(psn - req->psn_done >= req->psn_high - req->psn_done)) {
		soft_count(qp, SOFT_C_STALE_RESPONSE, 1);
		return;
	}
	if (rx->packet.op.kind == ROCE_KIND_ACK)
		handle_ack(qp, psn, *(const uint8_t *)roce_packet_eth(&rx->packet));
	else
		handle_response(qp, rx, psn);
	if (unlikely(req->psn_executed != req->psn_done || req->read_gap != SOFT_GAP_NONE))
		catch_up(qp);
}
