/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Request packets of the connected transports. A packet is derived from its PSN alone, so sending,
 * resending and resuming after a full port are the same thing.
 */

#include "frame.h"

enum position {
	MIDDLE,
	FIRST,
	LAST,
	ONLY
};

static const uint8_t data_opcodes[][4] = {
	[WQE_OP_SEND] = {ROCE_SEND_MIDDLE, ROCE_SEND_FIRST, ROCE_SEND_LAST, ROCE_SEND_ONLY},
	[WQE_OP_SEND_IMM] = {ROCE_SEND_MIDDLE, ROCE_SEND_FIRST, ROCE_SEND_LAST_IMM,
			     ROCE_SEND_ONLY_IMM},
	[WQE_OP_SEND_INV] = {ROCE_SEND_MIDDLE, ROCE_SEND_FIRST, ROCE_SEND_LAST_INV,
			     ROCE_SEND_ONLY_INV},
	[WQE_OP_WRITE] = {ROCE_WRITE_MIDDLE, ROCE_WRITE_FIRST, ROCE_WRITE_LAST, ROCE_WRITE_ONLY},
	[WQE_OP_WRITE_IMM] = {ROCE_WRITE_MIDDLE, ROCE_WRITE_FIRST, ROCE_WRITE_LAST_IMM,
			      ROCE_WRITE_ONLY_IMM},
};

uint32_t
soft_send_index_of(const struct soft_qp *qp, uint32_t psn)
{
	uint32_t low = qp->req.completed, count = qp->req.fetched - low;

	/* The first WQE that ends after the PSN. */
	while (count != 0) {
		uint32_t half = count / 2;
		const struct soft_send *send = soft_send_at(qp, low + half);

		if (soft_psn_before(psn, send->psn + send->packets)) {
			count = half;
		} else {
			low += half + 1;
			count -= half + 1;
		}
	}
	return low;
}

struct soft_read_part
soft_read_part_at(const struct soft_qp *qp, const struct soft_send *send, uint32_t psn)
{
	uint32_t first_psn = send->psn + (send->packets > send->part_packets);
	uint32_t packet = psn - first_psn, end, offset;

	if (psn + 1 == first_psn)
		return (struct soft_read_part){first_psn, send->length - 1, 1, true};
	end = RTE_MIN((packet / send->part_packets + 1) * send->part_packets,
		      send->psn + send->packets - first_psn);
	offset = packet << qp->mtu_shift;
	return (struct soft_read_part){first_psn + end, offset,
				       RTE_MIN(end << qp->mtu_shift, send->length) - offset, false};
}

static __rte_always_inline bool
begin_request(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, uint8_t opcode, uint8_t flags,
	      uint32_t psn, uint32_t payload_len, struct soft_frame *frame)
{
	if (unlikely(!soft_packet_begin(qp, opcode, flags, psn, payload_len, frame)))
		return false;
	if (unlikely(qp->service == ROCE_XRC))
		soft_frame_put32(frame, rte_be_to_cpu_32(ctrl->srcrb_flags) >> WQE_CTRL_SRQN_SHIFT);
	return true;
}

/* The address and key, which the WQE has as the wire does. */
static __rte_always_inline void
put_remote(struct soft_frame *frame, const struct wqe_ctrl_seg *ctrl)
{
	soft_frame_put(frame, ctrl + 1, offsetof(struct wqe_raddr_seg, reserved));
}

/* One packet of a SEND or WRITE. It fails for want of an mbuf, or with the WQE's syndrome set. */
static __rte_always_inline bool
send_data(struct soft_qp *qp, uint32_t index, struct soft_send *send, uint32_t psn, bool ask)
{
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, index);
	uint32_t offset = (psn - send->psn) << qp->mtu_shift;
	uint32_t length = RTE_MIN(send->length - offset, (uint32_t)qp->mtu);
	bool last = offset + length == send->length;
	uint8_t opcode = qp->service |
			 data_opcodes[send->opcode][(offset == 0 ? FIRST : 0) | (last ? LAST : 0)];
	uint8_t headers = roce_opcodes[opcode].flags;
	bool solicited = unlikely(ctrl->srcrb_flags & RTE_BE32(WQE_CTRL_SOLICITED)) && last &&
			 send->opcode != WQE_OP_WRITE;
	uint32_t ack_request = (ask || last) && qp->service != ROCE_UC ? ROCE_BTH_ACK_REQUEST : 0;
	struct soft_frame frame;

	if (!begin_request(qp, ctrl, opcode, solicited ? ROCE_BTH_SOLICITED : 0,
			   (psn & ROCE_24_BITS) | ack_request, length, &frame))
		return false;
	if (headers & ROCE_HAS_RETH) {
		put_remote(&frame, ctrl);
		soft_frame_put32(&frame, send->length);
	}
	if (headers & (ROCE_HAS_IMM | ROCE_HAS_IETH))
		soft_frame_put(&frame, &ctrl->imm, sizeof(ctrl->imm));
	if (unlikely(!soft_frame_gather(qp, &frame, send, soft_wqe_data(qp, ctrl, send->opcode),
					offset, length))) {
		send->syndrome = WQE_ERR_LOCAL_PROTECTION;
		return false;
	}
	soft_count(qp, SOFT_C_SENT_BYTES, length);
	soft_frame_finish(qp, &frame, qp->path.reach, qp->req.looping);
	return true;
}

/* Up to `most` middle packets, from `psn` on, of a SEND or WRITE of one buffer. @return How many.
 */
static __rte_noinline unsigned int
send_middles(struct soft_qp *qp, const struct soft_send *send, uint32_t psn, uint32_t most)
{
	const struct wqe_data_seg *seg =
		soft_wqe_data(qp, soft_wqe_at(qp, qp->req.sending), send->opcode);
	const uint32_t count = RTE_MIN(most, send->psn + send->packets - 1 - psn);
	const uint8_t *payload;

	if (count < 2 || !soft_send_is_one_buffer(send, seg) || qp->req.looping)
		return 0;
	payload = soft_region_resolve(qp, qp->pd, rte_be_to_cpu_32(seg->lkey),
				      rte_be_to_cpu_64(seg->addr) +
					      ((psn - send->psn) << qp->mtu_shift),
				      count << qp->mtu_shift, 0);
	return payload != NULL ? soft_send_middles(qp, data_opcodes[send->opcode][MIDDLE], psn,
						   payload, count) :
				 0;
}

/* A request that has a response of its own; a READ stops at `end_psn`. */
static bool
send_question(struct soft_qp *qp, uint32_t index, uint32_t psn, uint32_t end_psn)
{
	static const uint8_t opcodes[] = {
		[WQE_OP_READ] = ROCE_READ_REQUEST,
		[WQE_OP_COMPARE_SWAP] = ROCE_COMPARE_SWAP,
		[WQE_OP_FETCH_ADD] = ROCE_FETCH_ADD,
		[WQE_OP_FLUSH] = ROCE_FLUSH,
		[WQE_OP_ATOMIC_WRITE] = ROCE_ATOMIC_WRITE,
	};
	const struct soft_send *send = soft_send_at(qp, index);
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, index);
	const struct wqe_raddr_seg *remote = (const void *)(ctrl + 1);
	const struct wqe_flush_seg *flush = (const void *)(remote + 1);
	const struct wqe_atomic_seg *atomic = (const void *)(remote + 1);
	uint32_t payload_len = send->opcode == WQE_OP_ATOMIC_WRITE ? sizeof(uint64_t) : 0;
	struct soft_read_part part;
	struct soft_frame frame;

	if (!begin_request(qp, ctrl, qp->service | opcodes[send->opcode], 0,
			   (psn & ROCE_24_BITS) | ROCE_BTH_ACK_REQUEST, payload_len, &frame))
		return false;
	switch (send->opcode) {
	case WQE_OP_READ:
		part = soft_read_part_at(qp, send, psn);
		put_remote(&frame, ctrl);
		roce_store64(frame.at - offsetof(struct roce_reth, length),
			     rte_be_to_cpu_64(remote->raddr) + part.offset);
		soft_frame_put32(&frame, RTE_MIN(part.length, (end_psn - psn) << qp->mtu_shift));
		break;
	case WQE_OP_FLUSH:
		soft_frame_put32(&frame, flush->level << ROCE_FETH_LEVEL_SHIFT | flush->type);
		put_remote(&frame, ctrl);
		soft_frame_put(&frame, &flush->length, sizeof(flush->length));
		break;
	case WQE_OP_ATOMIC_WRITE:
		put_remote(&frame, ctrl);
		soft_frame_put32(&frame, payload_len);
		soft_frame_put(&frame, &atomic->swap_add, payload_len);
		break;
	default:
		put_remote(&frame, ctrl);
		soft_frame_put(&frame, atomic, sizeof(*atomic));
	}
	soft_frame_finish(qp, &frame, qp->path.reach, qp->req.looping);
	return true;
}

/* @param reread Ask only for missing responses, and for no more of them than the range has. */
static unsigned int
resend(struct soft_qp *qp, struct soft_resend *range, bool reread, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	unsigned int sent = 0;

	if (soft_psn_before(range->next, req->psn_done))
		range->next = req->psn_done;
	while (soft_psn_before(range->next, range->end) && sent < budget &&
	       !soft_qp_must_wait(qp)) {
		uint32_t psn = range->next, end = psn + 1;
		uint32_t index = soft_send_index_of(qp, psn);
		struct soft_send *send = soft_send_at(qp, index);
		bool answered = send->flags & SOFT_SEND_ANSWERED;

		if (send->syndrome != WQE_OK || (reread && !answered)) {
			range->next = send->psn + send->packets;
			continue;
		}
		if (answered)
			end = soft_read_part_at(qp, send, psn).end_psn;
		if (reread && soft_psn_before(range->end, end))
			end = range->end;
		if (!(answered ? send_question(qp, index, psn, end) :
				 send_data(qp, index, send, psn, end == range->end))) {
			if (send->syndrome == WQE_OK)
				return sent;
			continue;
		}
		soft_count(qp, req->probing ? SOFT_C_PROBES : SOFT_C_RETRANSMITS, 1);
		range->next = end;
		sent++;
	}
	if (!soft_psn_before(range->next, range->end))
		range->end = range->next;
	return sent;
}

static __rte_noinline unsigned int
resend_due(struct soft_qp *qp, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	unsigned int sent = 0;

	if (req->reread.next != req->reread.end)
		sent += resend(qp, &req->reread, true, budget);
	if (req->repair.next != req->repair.end)
		sent += resend(qp, &req->repair, false, budget - sent);
	if (sent != 0) {
		req->repair_at = qp->engine->now;
		req->psn_high_at_repair = req->psn_high;
		soft_recovery_arm(qp);
	}
	return sent;
}

/* @return The PSN after the request, or `psn` if it could not be sent. */
static __rte_noinline uint32_t
ask(struct soft_qp *qp, const struct soft_send *send, uint32_t psn)
{
	struct soft_requester *req = &qp->req;
	uint32_t end = soft_read_part_at(qp, send, psn).end_psn;
	bool fresh = psn == req->psn_high;

	if ((fresh && req->requests_out >= req->max_requests) ||
	    !send_question(qp, req->sending, psn, end))
		return psn;
	req->requests_out += fresh;
	return end;
}

static __rte_always_inline unsigned int
send_in_order(struct soft_qp *qp, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	uint32_t window = qp->service == ROCE_UC    ? UINT32_MAX :
			  unlikely(req->rnr_trying) ? 1 :
						      req->window;
	unsigned int sent = 0;

	while (sent < budget) {
		uint32_t psn = req->psn_next, in_flight = psn - req->psn_done, weight = 1;
		struct soft_send *send;

		if (in_flight >= window || (req->sending == req->fetched && !soft_sq_fetch(qp)))
			break;
		send = soft_send_at(qp, req->sending);
		if (unlikely(send->syndrome != WQE_OK))
			break;
		if (unlikely(psn == send->psn + send->packets)) {
			req->sending++;
			continue;
		}
		if (soft_qp_must_wait(qp))
			break;
		if (unlikely(send->flags & SOFT_SEND_ANSWERED)) {
			req->psn_next = ask(qp, send, psn);
			if (req->psn_next == psn)
				break;
		} else {
			weight = soft_packet_weight(qp, RTE_MIN(send->length, (uint32_t)qp->mtu));
			/* A run stops short of the packet that a pause may follow. */
			if (psn != send->psn && psn == req->psn_high && in_flight != 0) {
				uint32_t n = send_middles(qp, send, psn,
							  RTE_MIN((budget - sent - 1) / weight,
								  window - in_flight - 1));

				if (n != 0) {
					req->psn_high = req->psn_next += n;
					sent += n * weight;
					continue;
				}
			}
			/* Whenever a pause may follow, ask for an ACK: some peers send none
			 * unasked. */
			bool pauses = sent + weight >= budget || in_flight + 1 >= window ||
				      qp->rate.ps_per_byte != 0;
			/* And at once for the first round trip, without which there are no probes.
			 */
			bool unmeasured = req->srtt_ns == 0 && in_flight == 0;

			if (unlikely(!send_data(qp, req->sending, send, psn, pauses || unmeasured)))
				break;
			req->psn_next++;
		}
		if (likely(!soft_psn_before(psn, req->psn_high)))
			req->psn_high = req->psn_next;
		else
			soft_count(qp, SOFT_C_RETRANSMITS, 1);
		req->sending += req->psn_next == send->psn + send->packets;
		sent += weight;
	}
	return RTE_MIN(sent, budget);
}

unsigned int
soft_requester_run(struct soft_qp *qp, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	uint32_t high = req->psn_high;
	bool was_idle = req->psn_done == high;
	unsigned int sent = 0;

	if (unlikely(req->rnr_waiting))
		return 0;
	/* A repair ends the turn: all that the peer holds waits for it, so it must wait for
	 * nothing. */
	if (unlikely(req->repair.next != req->repair.end || req->reread.next != req->reread.end) &&
	    resend_due(qp, budget) != 0)
		return budget;
	if (likely(req->sending == req->fetched && high - req->psn_done < req->window &&
		   !req->rnr_trying))
		sent = (soft_send_short(qp, RTE_MIN(budget * SOFT_SHORT_PER_UNIT,
						    req->window - (high - req->psn_done))) +
			SOFT_SHORT_PER_UNIT - 1) /
		       SOFT_SHORT_PER_UNIT;
	if (req->sending != req->fetched || soft_wqe_if_posted(qp, req->fetched) != NULL)
		sent += send_in_order(qp, budget - sent);
	if (qp->service == ROCE_UC) {
		req->psn_done = req->psn_next;
	} else if (req->psn_high != high) {
		if (req->timed_at == 0) {
			req->timed_at = qp->engine->now;
			req->psn_timed = req->psn_high;
		}
		if (was_idle) {
			req->progress_at = qp->engine->now;
			soft_recovery_arm(qp);
		}
	}
	soft_sq_retire(qp);
	return sent;
}
