/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SEND_QUEUE_H
#define SEND_QUEUE_H

/**
 * @file
 * The send queue of any QP: fetch WQEs, read their payload, retire them in order.
 */

#include "complete.h"
#include "keys.h"

static inline struct soft_send *
soft_send_at(const struct soft_qp *qp, uint32_t index)
{
	return &qp->req.sends[index & qp->sq.mask];
}

static inline const struct wqe_ctrl_seg *
soft_wqe_at(const struct soft_qp *qp, uint32_t index)
{
	return wqe_sq_entry(&qp->sq, index);
}

static inline const struct wqe_data_seg *
soft_wqe_end(const struct wqe_ctrl_seg *ctrl)
{
	return (const struct wqe_data_seg *)ctrl + (ctrl->fence_size & WQE_SIZE_MASK);
}

/** Where the data segments of a WQE start. */
static __rte_always_inline const struct wqe_data_seg *
soft_wqe_data(const struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, uint8_t opcode)
{
	const struct wqe_data_seg *after_ctrl = (const struct wqe_data_seg *)(ctrl + 1);

	if (opcode == WQE_OP_SEND || opcode == WQE_OP_SEND_IMM || opcode == WQE_OP_SEND_INV)
		return after_ctrl + (qp->service == ROCE_UD && qp->type != RTE_RDMA_QPT_RAW_PACKET ?
					     sizeof(struct wqe_datagram_seg) / WQE_UNIT :
					     0);
	if (opcode == WQE_OP_WRITE || opcode == WQE_OP_WRITE_IMM || opcode == WQE_OP_READ)
		return after_ctrl + 1;
	if (opcode == WQE_OP_COMPARE_SWAP || opcode == WQE_OP_FETCH_ADD)
		return after_ctrl + 2;
	return soft_wqe_end(ctrl);
}

/** The WQE at `index` if it has been posted, else NULL. */
static __rte_always_inline const struct wqe_ctrl_seg *
soft_wqe_if_posted(const struct soft_qp *qp, uint32_t index)
{
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, index);
	rte_be32_t first_word = __atomic_load_n(&ctrl->owner_opcode, __ATOMIC_ACQUIRE);

	return (rte_be_to_cpu_32(first_word) & WQE_OWNER) == wqe_sq_owner(&qp->sq, index) ? ctrl :
											    NULL;
}

/**
 * Fetch the next WQE, if there is one and the state, a fence and a cross-channel master allow it.
 * It gets its length and PSNs; a local operation is executed and takes no packet.
 */
bool soft_sq_fetch(struct soft_qp *qp);
/** Complete WQEs up to `req.psn_done`, and fail the QP at one whose syndrome says so. */
void soft_sq_retire(struct soft_qp *qp);
/** Complete every posted WQE as flushed. */
void soft_sq_flush(struct soft_qp *qp);
/** Free the mbufs of every posted WQE, and complete none. */
void soft_sq_abandon(struct soft_qp *qp);

/** A reader of a send WQE's payload, wherever that lies. */
struct soft_gather {
	const struct wqe_data_seg *seg;
	struct rte_mbuf *mbuf; /**< The mbuf that the last piece came from, or NULL. */
	uint32_t skip;
};

static inline struct soft_gather
soft_gather_from(const struct wqe_data_seg *data, uint32_t offset)
{
	return (struct soft_gather){.seg = data, .skip = offset};
}

/**
 * The next contiguous piece, of 1 to `wanted` bytes, which the WQE must still have.
 * @return Its length, or 0 if its key is bad.
 */
uint32_t soft_gather_next(struct soft_qp *qp, struct soft_gather *gather, uint32_t wanted,
			  const uint8_t **piece);
/** Copy `length` bytes. @return false if a key is bad. */
bool soft_gather_copy(struct soft_qp *qp, struct soft_gather *gather, uint8_t *to, uint32_t length);

#endif /* SEND_QUEUE_H */
