/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RECEIVE_H
#define RECEIVE_H

/**
 * @file
 * The receive side of any QP: take a receive, place a message in it, complete it. At most one is
 * taken at a time. It may come from the QP's ring or an SRQ, or stand for mbufs.
 */

#include "complete.h"
#include "copy.h"
#include "keys.h"

/** What soft_receive_place() returns, besides an enum wqe_syndrome, if the pool is empty for now.
 */
#define SOFT_RECEIVE_NO_MBUF 0xff

bool soft_receive_take_shared(struct soft_qp *qp, struct soft_srq *srq);
bool soft_receive_take_rare(struct soft_qp *qp);
uint8_t soft_receive_place_rare(struct soft_qp *qp, struct rte_mbuf **frame, const uint8_t *data,
				uint32_t length);
/** Bytes that the taken receive can hold; if none is taken, the next one of the QP's SRQ, which has
 * one. */
uint32_t soft_receive_capacity(const struct soft_qp *qp);
/** Forget what has been placed, and keep the receive for the next message. */
void soft_receive_restart(struct soft_qp *qp);
/** Complete the taken receive, if there is one, with an error. */
void soft_receive_fail(struct soft_qp *qp, uint8_t syndrome);
/** Flush the taken receive and all that are posted to the QP's own ring. */
void soft_receive_flush(struct soft_qp *qp);
/** Copy a scatter list's part at `offset`, if all keys of the list are good. @return An enum
 * wqe_syndrome. */
uint8_t soft_scatter(struct soft_qp *qp, const struct rte_rdma_pd *pd,
		     const struct wqe_data_seg *segs, uint32_t nb_segs, uint32_t offset,
		     const uint8_t *data, uint32_t length);

/* receive_mbufs.c, for a QP that takes mbufs. */
uint8_t soft_receive_place_in_mbufs(struct soft_qp *qp, struct rte_mbuf **frame,
				    const uint8_t *data, uint32_t length);
/** Account for a SEND's next packet. @return false if it must wait for other messages to end. */
bool soft_receive_charge(struct soft_qp *qp, const struct rte_mbuf *frame, bool ends);
/** The message under way is complete, or given up. */
void soft_receive_refund(struct soft_qp *qp);

static __rte_always_inline void
soft_receive_take_posted(struct soft_qp *qp)
{
	struct soft_receive *receive = &qp->resp.receive;
	uint32_t index = qp->resp.taken++;

	receive->segs = wqe_rq_entry(&qp->rq, index);
	receive->wr_id = qp->rq.wr_ids[index & qp->rq.mask];
	receive->taken = true;
}

/** Learn of the receives that have been posted to the QP's own ring and may be used. */
static inline void
soft_receive_look(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;

	resp->known_head = __atomic_load_n(&qp->rq.head, __ATOMIC_ACQUIRE);
	if (unlikely(resp->synchronised)) {
		uint32_t enabled = __atomic_load_n(&resp->enabled, __ATOMIC_ACQUIRE);

		if ((int32_t)(enabled - resp->known_head) < 0)
			resp->known_head = enabled;
	}
}

/** Make sure that a receive is taken. @return false if none is posted. */
static __rte_always_inline bool
soft_receive_take(struct soft_qp *qp)
{
	if (unlikely(qp->resp.receive.taken))
		return true;
	/* `known_head` stays equal to `taken` unless the QP has a plain ring. */
	if (unlikely(qp->resp.taken == qp->resp.known_head))
		return soft_receive_take_rare(qp);
	soft_receive_take_posted(qp);
	return true;
}

static __rte_always_inline bool
soft_receive_is_one_buffer(const struct soft_receive *receive)
{
	const struct wqe_data_seg *seg = receive->segs;

	return seg != NULL && seg->lkey != RTE_BE32(WQE_LKEY_END) &&
	       seg[1].lkey == RTE_BE32(WQE_LKEY_END);
}

/**
 * Append bytes to the message. On failure nothing is placed.
 *
 * @param frame NULL, or the contiguous mbuf in which `data` lies. A QP that takes mbufs may keep
 *   it, and then sets `*frame` to NULL; its bytes stay readable until the receive is completed.
 * @return An enum wqe_syndrome, or SOFT_RECEIVE_NO_MBUF.
 */
static __rte_always_inline uint8_t
soft_receive_place(struct soft_qp *qp, struct rte_mbuf **frame, const uint8_t *data,
		   uint32_t length)
{
	struct soft_receive *receive = &qp->resp.receive;
	const struct wqe_data_seg *seg = receive->segs;

	if (likely(soft_receive_is_one_buffer(receive))) {
		uint32_t capacity = rte_be_to_cpu_32(seg->byte_count);
		uint8_t *buffer = soft_seg_resolve(qp, receive->pd, seg, 0, capacity,
						   RTE_RDMA_ACCESS_LOCAL_WRITE);

		if (unlikely(buffer == NULL))
			return WQE_ERR_LOCAL_PROTECTION;
		if (unlikely(length > capacity - receive->placed))
			return WQE_ERR_LOCAL_LENGTH;
		if (likely(!qp->guarded))
			soft_place(qp->engine, buffer + receive->placed, data, length);
		else if (!soft_guarded_write(buffer + receive->placed, data, length))
			return WQE_ERR_LOCAL_PROTECTION;
		receive->placed += length;
		return WQE_OK;
	}
	return soft_receive_place_rare(qp, frame, data, length);
}

/**
 * Start the completion of the taken receive; the caller adds what it knows and calls
 * soft_receive_publish(). @return NULL after a CQ overrun, for which the caller fails the QP.
 */
static __rte_always_inline struct soft_cqe *
soft_receive_completion(struct soft_qp *qp)
{
	struct soft_receive *receive = &qp->resp.receive;
	struct soft_cqe *entry = soft_cqe_begin(qp, receive->cq_ring);

	if (unlikely(entry == NULL))
		return NULL;
	entry->wr_id = receive->wr_id;
	entry->tail = receive->shared ? NULL : &qp->rq.tail;
	entry->cqe.wqe_index = rte_cpu_to_be_16(qp->resp.taken - 1);
	entry->cqe.byte_cnt = rte_cpu_to_be_32(receive->placed);
	if (unlikely(receive->mbuf != NULL)) {
		entry->wr_id = (uintptr_t)receive->mbuf;
		entry->wc_flags = RTE_RDMA_WC_WITH_MBUF;
	}
	return entry;
}

/** @param opcode An enum wqe_cqe_opcode. */
static __rte_always_inline void
soft_receive_publish(struct soft_qp *qp, struct soft_cqe *entry, uint8_t opcode, bool solicited)
{
	struct soft_receive *receive = &qp->resp.receive;

	receive->taken = false;
	receive->placed = 0;
	receive->mbuf = NULL;
	soft_cqe_publish(qp->engine, receive->cq_ring, entry, opcode, solicited);
}

#endif /* RECEIVE_H */
