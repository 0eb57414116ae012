/* SPDX-License-Identifier: BSD-3-Clause */

/* From a raw packet QP's send queue to the link. A WQE is a frame, and takes one "PSN". */

#include "engine/schedule.h"
#include "raw.h"
#include "transport/send_queue.h"
#include "transport/transport.h"

#define CHECKSUMS (WQE_CTRL_IP_CSUM | WQE_CTRL_L4_CSUM)

/* The WQE's one mbuf, if the link can have it as it is. */
static inline struct rte_mbuf *
mbuf_to_give(const struct soft_dev *dev, const struct wqe_ctrl_seg *ctrl, uint32_t flags)
{
	const struct wqe_data_seg *seg = (const struct wqe_data_seg *)(ctrl + 1);
	struct rte_mbuf *frame;

	if (soft_wqe_end(ctrl) != seg + 1)
		return NULL;
	frame = (struct rte_mbuf *)(uintptr_t)rte_be_to_cpu_64(seg->addr);
	if (frame->nb_segs > dev->link.max_segs || rte_mbuf_refcnt_read(frame) != 1)
		return NULL;
	if (frame->nb_segs > 1 || !RTE_MBUF_DIRECT(frame)) {
		if (dev->link.max_segs == 1 || !dev->link.foreign_mbufs || (flags & CHECKSUMS))
			return NULL;
	} else if (!dev->link.foreign_mbufs && frame->pool != dev->pool) {
		return NULL;
	}
	frame->ol_flags &= RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL;
	frame->packet_type = 0;
	return frame;
}

/* NULL if there is no mbuf for now, or after setting the syndrome. */
static struct rte_mbuf *
copy_frame(struct soft_qp *qp, const struct wqe_ctrl_seg *ctrl, struct soft_send *send)
{
	struct soft_gather gather = soft_gather_from((const struct wqe_data_seg *)(ctrl + 1), 0);
	struct rte_mbuf *frame = soft_engine_alloc(qp->engine);

	if (frame == NULL)
		return NULL;
	frame->pkt_len = frame->data_len = send->length;
	if (soft_gather_copy(qp, &gather, rte_pktmbuf_mtod(frame, uint8_t *), send->length))
		return frame;
	rte_pktmbuf_free(frame);
	send->syndrome = WQE_ERR_LOCAL_PROTECTION;
	return NULL;
}

/* The ring keeps room for a burst from the QPs, however many answers wait in it. */
static inline void
queue_frame(struct soft_engine *engine, struct rte_mbuf *frame)
{
	engine->tx[engine->nb_tx++] = frame;
}

static void
loop_back(struct soft_engine *engine, struct rte_mbuf *frame)
{
	engine->counters[SOFT_C_LOOPED]++;
	if (engine->dev->raw == NULL || soft_raw_input(engine, &frame, 1) != 0)
		rte_pktmbuf_free(frame);
}

static inline bool
send_frame(struct soft_qp *qp, struct soft_send *send)
{
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, qp->req.sending);
	uint32_t flags = rte_be_to_cpu_32(ctrl->srcrb_flags);
	struct soft_engine *engine = qp->engine;
	struct rte_mbuf *frame = NULL;

	if (unlikely(send->length < RAW_ETHER_LEN || send->length > engine->dev->max_frame_len)) {
		send->syndrome = WQE_ERR_LOCAL_LENGTH;
		return false;
	}
	if (send->flags & SOFT_SEND_MBUFS)
		frame = mbuf_to_give(engine->dev, ctrl, flags);
	if (frame != NULL)
		send->flags &= ~SOFT_SEND_MBUFS;
	else
		frame = copy_frame(qp, ctrl, send);
	if (unlikely(frame == NULL))
		return false;
	if (unlikely(flags & CHECKSUMS))
		raw_fill_checksums(frame, flags & WQE_CTRL_IP_CSUM, flags & WQE_CTRL_L4_CSUM);
	if (unlikely(flags & WQE_CTRL_LOOPBACK))
		loop_back(engine, frame);
	else
		queue_frame(engine, frame);
	return true;
}

/* A WQE whose first word is that of a SEND: its one mbuf, if it asks at most for a completion. */
static inline struct rte_mbuf *
plain_mbuf(const struct wqe_ctrl_seg *ctrl)
{
	const struct wqe_data_seg *seg = (const struct wqe_data_seg *)(ctrl + 1);

	if (unlikely(ctrl->fence_size != 2 || (ctrl->srcrb_flags & ~RTE_BE32(WQE_CTRL_SIGNALED)) ||
		     seg->lkey != RTE_BE32(WQE_LKEY_MBUF) ||
		     (seg->byte_count & RTE_BE32(WQE_INLINE))))
		return NULL;
	return (struct rte_mbuf *)(uintptr_t)rte_be_to_cpu_64(seg->addr);
}

/*
 * What a forwarder sends is fetched, sent and retired in one step. Nothing may be under way.
 * Returns the number of frames, up to the ring's end or the first WQE that needs more care.
 */
static unsigned int
run_plain(struct soft_qp *qp, unsigned int budget, uint64_t *bytes)
{
	struct soft_engine *engine = qp->engine;
	const struct soft_dev *dev = engine->dev;
	const struct rte_mempool *only_pool = dev->link.foreign_mbufs ? NULL : dev->pool;
	const uint32_t first = qp->req.fetched, max_len = dev->max_frame_len;
	const rte_be32_t first_word = rte_cpu_to_be_32(WQE_OP_SEND | wqe_sq_owner(&qp->sq, first));
	const size_t stride = (size_t)1 << qp->sq.stride_shift;
	const struct wqe_ctrl_seg *ctrl = soft_wqe_at(qp, first);
	struct rte_mbuf **to = engine->tx + engine->nb_tx;
	uint32_t n = 0, total = 0;
	bool overrun = false;

	budget = RTE_MIN(budget, qp->sq.mask + 1 - (first & qp->sq.mask));
	while (n < budget && __atomic_load_n(&ctrl->owner_opcode, __ATOMIC_ACQUIRE) == first_word) {
		struct rte_mbuf *frame = plain_mbuf(ctrl);
		const bool signalled = ctrl->srcrb_flags != 0;
		uint32_t length;

		if (unlikely(frame == NULL))
			break;
		length = frame->data_len;
		if (unlikely(frame->nb_segs != 1 || rte_mbuf_refcnt_read(frame) != 1 ||
			     !RTE_MBUF_DIRECT(frame) || frame->pkt_len != length ||
			     length < RAW_ETHER_LEN || length > max_len ||
			     (only_pool != NULL && frame->pool != only_pool)))
			break;
		frame->ol_flags = 0;
		frame->packet_type = 0;
		total += length;
		to[n++] = frame;
		if (unlikely(signalled) &&
		    !soft_complete_send(qp, first + n - 1, WQE_OP_SEND, length, WQE_OK)) {
			overrun = true;
			break;
		}
		ctrl = RTE_PTR_ADD(ctrl, stride);
	}
	*bytes += total;
	engine->nb_tx += n;
	qp->req.fetched = qp->req.sending = qp->req.completed = first + n;
	if (unlikely(overrun))
		soft_qp_fail(qp, RTE_RDMA_EVENT_QP_FATAL);
	return n;
}

unsigned int
soft_raw_run(struct soft_qp *qp, unsigned int budget)
{
	struct soft_requester *req = &qp->req;
	unsigned int sent = 0;
	uint64_t bytes = 0;

	while (sent < budget && qp->state == RTE_RDMA_QPS_RTS && !req->synchronised &&
	       req->completed == req->fetched) {
		unsigned int n = run_plain(qp, budget - sent, &bytes);

		if (n == 0)
			break;
		sent += n;
	}
	while (sent < budget && (req->sending != req->fetched || soft_sq_fetch(qp))) {
		struct soft_send *send = soft_send_at(qp, req->sending);

		if (likely(send->packets != 0 && send->syndrome == WQE_OK)) {
			if (likely(send_frame(qp, send))) {
				bytes += send->length;
				sent++;
			} else if (send->syndrome == WQE_OK) {
				soft_qp_park(qp);
				break;
			}
			/* A frame that looped back may have failed this very QP. */
			if (unlikely(qp->state == RTE_RDMA_QPS_ERR))
				break;
		}
		req->sending++;
		req->psn_done = req->psn_fetch;
		if (unlikely(send->syndrome != WQE_OK))
			break;
	}
	soft_count(qp, SOFT_C_SENT_PKTS, sent);
	soft_count(qp, SOFT_C_SENT_BYTES, bytes);
	soft_sq_retire(qp);
	return sent;
}
