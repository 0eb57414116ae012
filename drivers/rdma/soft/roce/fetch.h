/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_FETCH_H
#define SOFT_ROCE_FETCH_H

/**
 * @file
 * Fetching a send WQE, for any QP: it gets its length and PSNs, or as a local operation is
 * executed.
 */

#include "roce/qp.h"

/** One READ request of several: its PSNs, and the bytes that the first of them stands for. */
struct soft_read_part {
	uint32_t end_psn;
	uint32_t offset;
	uint32_t length; /**< From `offset` to the end of the part. */
	bool discarded;	 /**< It only proves that the range's end is readable. */
};

/** Whether the state, a fence and a cross-channel master let a WQE start, at this PSN. */
bool soft_fetch_may_start(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, uint32_t psn);
/** Complete the plan of a WQE whose list is neither one buffer nor inline. @return false while it
 * must wait. */
bool soft_fetch_plan(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, struct soft_send *send);
/** Complete that of a READ that is longer than a packet. */
void soft_fetch_plan_parts(const struct soft_qp *qp, struct soft_send *send);

static inline bool
soft_opcode_has_response(uint8_t opcode)
{
	return (1u << WQE_OP_READ | 1u << WQE_OP_COMPARE_SWAP | 1u << WQE_OP_FETCH_ADD |
		1u << WQE_OP_FLUSH | 1u << WQE_OP_ATOMIC_WRITE) >>
		       opcode &
	       1;
}

/**
 * Fetch the WQE at `sq.fetched` into `send`. The key of a lone buffer is checked when it is used.
 *
 * @param address_len The queue's, which the caller may know as a constant.
 * @return false if none is posted, or it must wait.
 */
static __rte_always_inline bool
soft_fetch(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, struct soft_send *send,
	   uint32_t psn, const uint32_t address_len)
{
	const struct wqe_data_seg *seg;
	uint32_t count, flags;
	uint8_t opcode;

	if (!soft_sq_is_posted(&qp->sq, ctrl, qp->sq.fetched) ||
	    (unlikely(soft_wqe_control_bits(ctrl) & qp->req.gate) &&
	     !soft_fetch_may_start(qp, ctrl, psn)))
		return false;
	opcode = soft_wqe_opcode(ctrl);
	seg = RTE_PTR_ADD(soft_wqe_data(ctrl, opcode), address_len);
	flags = (rte_be_to_cpu_32(ctrl->srcrb_flags) & SOFT_SEND_SIGNALED) |
		(soft_opcode_has_response(opcode) ? SOFT_SEND_RESPONSE : 0);
	count = rte_be_to_cpu_32(seg->byte_count);
	if (likely(seg + 1 == soft_wqe_end(ctrl) && !(count & WQE_INLINE) &&
		   seg->lkey != RTE_BE32(WQE_LKEY_MBUF)))
		flags |= SOFT_SEND_ONE_BUFFER;
	else if (seg < soft_wqe_end(ctrl) && (count & WQE_INLINE) && (const void *)seg != ctrl)
		flags |= SOFT_SEND_INLINE;
	count &= ~WQE_INLINE;
	*send = (struct soft_send){psn, psn + soft_packets_for(qp, count), count, opcode, flags, 1};
	if (unlikely(!(flags & (SOFT_SEND_ONE_BUFFER | SOFT_SEND_INLINE)))) {
		if (!soft_fetch_plan(qp, ctrl, send))
			return false;
	} else if (unlikely(count > qp->mtu) && (flags & SOFT_SEND_RESPONSE)) {
		soft_fetch_plan_parts(qp, send);
	}
	qp->sq.fetched++;
	return true;
}

/**
 * Fetch up to `most` WQEs that follow `ctrl` in the ring, by copying what was found for it, while
 * they differ from it in nothing but addresses, lengths, operands and the signal. Each has one
 * short packet.
 *
 * @param payloads Has that of `ctrl`, and gets the others'.
 * @return How many.
 */
uint32_t soft_fetch_alike(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl,
			  struct soft_send *send, struct soft_payload *payloads, uint32_t most);

/** The part of a request with a response that has this PSN. */
static __rte_always_inline struct soft_read_part
soft_read_part_at(const struct soft_qp *qp, const struct soft_send *send, uint32_t psn)
{
	uint32_t first = send->psn, end = send->end, offset;

	if (likely(end == first + 1))
		return (struct soft_read_part){end, 0, send->length, false};
	if (end - first > send->part_packets) {
		if (psn == first++)
			return (struct soft_read_part){first, send->length - 1, 1, true};
		end = first + RTE_MIN(((psn - first) / send->part_packets + 1) * send->part_packets,
				      end - first);
	}
	offset = (psn - first) << qp->mtu_shift;
	return (struct soft_read_part){
		end, offset, RTE_MIN((end - first) << qp->mtu_shift, send->length) - offset, false};
}

#endif /* SOFT_ROCE_FETCH_H */
