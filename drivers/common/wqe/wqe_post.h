/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WQE_POST_H
#define WQE_POST_H

/**
 * @file
 * Post a burst: build each WQE whole, publish its owner bit last, ring once.
 */

#include <errno.h>
#include <rte_errno.h>
#include <rte_io.h>
#include <rte_mbuf_core.h>

#include "wqe_queue.h"

/** The first word's opcode for each enum rte_rdma_wr_opcode. */
extern const uint8_t wqe_opcode_of_wr[32];

#define WQE_PLAIN_OPCODES (RTE_RDMA_WR_RDMA_READ + 1)
#define WQE_PLAIN_FLAGS RTE_RDMA_SEND_INLINE /**< Those below this one. */
/** The control segment of each plain request, with a mask in place of the immediate. */
extern const struct wqe_ctrl_seg wqe_plain_forms[WQE_PLAIN_OPCODES][WQE_PLAIN_FLAGS];

#define WQE_CTRL_FLAGS_OF(send_flags)                                    \
	(((send_flags)&RTE_RDMA_SEND_SIGNALED ? WQE_CTRL_SIGNALED : 0) | \
	 ((send_flags)&RTE_RDMA_SEND_SOLICITED ? WQE_CTRL_SOLICITED : 0))
#define WQE_FENCE_OF(send_flags) ((send_flags)&RTE_RDMA_SEND_FENCE ? WQE_FENCE : 0)

/**
 * Encode any request after its control segment, whose flags and immediate it may amend.
 * @return The WQE's size in bytes, or 0 after logging why the request is refused.
 */
uint32_t wqe_encode_send(const struct wqe_sq *sq, struct wqe_ctrl_seg *ctrl,
			 const struct rte_rdma_send_wr *wr, enum wqe_reader reader);
/** Software: as rte_rdma_check_send_burst(). */
int wqe_check_sends(const struct wqe_sq *sq, const struct rte_rdma_send_wr *wrs, uint16_t n);
/** Encode any receive request. @return false after logging why it is refused. */
bool wqe_encode_recv(const struct wqe_rq *rq, struct wqe_data_seg *seg,
		     const struct rte_rdma_recv_wr *wr);
/** Hand the card the posted WQE at `index`. @return false if it needs the doorbell instead. */
bool wqe_blueflame_send(const struct wqe_sq *sq, uint32_t index);
/** Log that the QP's state allows no such post, set rte_errno and return 0. */
uint16_t wqe_refuse_closed(uint32_t qp_num, bool send);

static inline void
wqe_set_data(struct wqe_data_seg *seg, uint64_t addr, uint32_t length, uint32_t lkey)
{
	seg->lkey = rte_cpu_to_be_32(lkey);
	seg->addr = rte_cpu_to_be_64(addr);
	seg->byte_count = rte_cpu_to_be_32(length);
}

static inline void
wqe_set_raddr(struct wqe_raddr_seg *seg, const struct rte_rdma_send_wr *wr)
{
	seg->raddr = rte_cpu_to_be_64(wr->remote.addr);
	seg->rkey = rte_cpu_to_be_32(wr->remote.rkey);
	seg->reserved = 0;
}

/** A whole segment, which one shuffle puts into the card's order. */
typedef uint8_t wqe_unit __attribute__((vector_size(WQE_UNIT), aligned(4), may_alias));

#ifdef __clang__
#define WQE_SHUFFLE(unit, ...) __builtin_shufflevector(unit, unit, __VA_ARGS__)
#else
#define WQE_SHUFFLE(unit, ...) __builtin_shuffle(unit, (wqe_unit){__VA_ARGS__})
#endif

_Static_assert(RTE_BYTE_ORDER == RTE_LITTLE_ENDIAN, "the shuffles swap bytes");

static __rte_always_inline wqe_unit
wqe_data_unit(const struct rte_rdma_sge *sge)
{
	const wqe_unit unit = *(const wqe_unit *)sge;

	return WQE_SHUFFLE(unit, 11, 10, 9, 8, 15, 14, 13, 12, 7, 6, 5, 4, 3, 2, 1, 0);
}

static __rte_always_inline wqe_unit
wqe_raddr_unit(const struct rte_rdma_send_wr *wr)
{
	const wqe_unit unit = *(const wqe_unit *)&wr->remote;
	const wqe_unit used = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};

	return WQE_SHUFFLE(unit, 7, 6, 5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 12, 13, 14, 15) & used;
}

/** Whether an entry needs neither leaving out, nor splitting, nor protection from our own keys. */
static inline bool
wqe_sge_is_plain(const struct rte_rdma_sge *sge)
{
	return sge->length - 1 < WQE_MAX_MESSAGE - 1 && (sge->lkey | 1) != WQE_LKEY_MBUF;
}

/** Make the later chunks of a free WQE invalid, in case the card prefetches them. */
static inline void
wqe_stamp(const struct wqe_sq *sq, uint32_t index)
{
	struct wqe_ctrl_seg *ctrl = wqe_sq_entry(sq, index);
	uint32_t size = (ctrl->fence_size & WQE_SIZE_MASK) * WQE_UNIT;

	for (uint32_t at = WQE_CHUNK; at < size; at += WQE_CHUNK)
		*(uint32_t *)((uint8_t *)ctrl + at) = UINT32_MAX;
}

/** The reader may start on a WQE as soon as it sees the owner bit. */
static __rte_always_inline void
wqe_publish(struct wqe_ctrl_seg *ctrl, rte_be32_t owner_opcode, const enum wqe_reader reader)
{
	if (reader == WQE_HARDWARE)
		rte_io_wmb();
	__atomic_store_n(&ctrl->owner_opcode, owner_opcode, __ATOMIC_RELEASE);
}

/** The common request: an RC SEND, WRITE or READ of one registered buffer. */
static __rte_always_inline bool
wqe_send_is_plain(const struct rte_rdma_send_wr *wr)
{
	return wr->num_sge == 1 && wr->opcode < WQE_PLAIN_OPCODES &&
	       wr->send_flags < WQE_PLAIN_FLAGS && wqe_sge_is_plain(wr->sg_list);
}

/** Post from `head` on while requests are plain, at most to the ring's end. @return How many. */
static __rte_always_inline uint32_t
wqe_post_plain_sends(const struct wqe_sq *sq, uint32_t head, const struct rte_rdma_send_wr *wrs,
		     uint32_t n, const enum wqe_reader reader)
{
	const struct rte_rdma_send_wr *end = wrs + RTE_MIN(n, sq->mask + 1 - (head & sq->mask));
	const rte_be32_t owner = rte_cpu_to_be_32(wqe_sq_owner(sq, head));
	const rte_be32_t signal_all = rte_cpu_to_be_32(sq->signal_all);
	const bool stamps = reader == WQE_HARDWARE && (int32_t)(sq->stamp_until - head) > 0;
	const size_t stride = (size_t)1 << sq->stride_shift;
	struct wqe_ctrl_seg *ctrl = wqe_sq_entry(sq, head);
	uint64_t *wr_id = &sq->wr_ids[head & sq->mask];
	const struct rte_rdma_send_wr *wr;

	for (wr = wrs; wr < end && wqe_send_is_plain(wr); wr++, ctrl = RTE_PTR_ADD(ctrl, stride)) {
		/* All loads come first: a load after a store may have to wait for it. */
		const struct wqe_ctrl_seg form = wqe_plain_forms[wr->opcode][wr->send_flags];
		const wqe_unit raddr = wqe_raddr_unit(wr), data = wqe_data_unit(wr->sg_list);
		const rte_be32_t imm = form.imm & wr->imm_data;
		wqe_unit *units = (wqe_unit *)ctrl;

		*wr_id++ = wr->wr_id;
		ctrl->qpn_fence_size = form.qpn_fence_size;
		ctrl->srcrb_flags = form.srcrb_flags | signal_all;
		ctrl->imm = imm;
		/* The data comes last; in a SEND it takes the place of the address. */
		units[1] = raddr;
		units[(form.fence_size & WQE_SIZE_MASK) - 1] = data;
		wqe_publish(ctrl, form.owner_opcode | owner, reader);
		if (unlikely(stamps))
			wqe_stamp(sq, head + (wr - wrs) + sq->spare);
	}
	return wr - wrs;
}

/** The same for what a forwarder posts to a software queue: SENDs of one mbuf each. */
static inline uint32_t
wqe_post_frames(const struct wqe_sq *sq, uint32_t head, const struct rte_rdma_send_wr *wrs,
		uint32_t n)
{
	const rte_be32_t first_word = rte_cpu_to_be_32(WQE_OP_SEND | wqe_sq_owner(sq, head));
	const rte_be32_t signal_all = rte_cpu_to_be_32(sq->signal_all);
	const size_t stride = (size_t)1 << sq->stride_shift;
	struct wqe_ctrl_seg *ctrl = wqe_sq_entry(sq, head);
	uint64_t *wr_ids = &sq->wr_ids[head & sq->mask];
	uint32_t i;

	if (!(sq->send_flags & RTE_RDMA_SEND_MBUF) || sq->max_sge == 0)
		return 0;
	n = RTE_MIN(n, sq->mask + 1 - (head & sq->mask));
	for (i = 0; i < n; i++, ctrl = RTE_PTR_ADD(ctrl, stride)) {
		const struct rte_rdma_send_wr *wr = &wrs[i];
		const uint64_t wr_id = wr->wr_id;
		const uint16_t flags = wr->send_flags;
		const struct rte_mbuf *frame;
		uint32_t length;

		if (wr->num_sge != 1 || wr->opcode != RTE_RDMA_WR_SEND ||
		    (flags & ~RTE_RDMA_SEND_SIGNALED) != RTE_RDMA_SEND_MBUF)
			break;
		frame = wr->mbufs[0];
		length = frame->pkt_len;
		if (unlikely(length >= WQE_MAX_MESSAGE))
			break;
		ctrl->fence_size = 2;
		ctrl->srcrb_flags =
			flags & RTE_RDMA_SEND_SIGNALED ? RTE_BE32(WQE_CTRL_SIGNALED) : signal_all;
		wqe_set_data((void *)(ctrl + 1), (uintptr_t)frame, length, WQE_LKEY_MBUF);
		wr_ids[i] = wr_id;
		wqe_publish(ctrl, first_word, WQE_SOFTWARE);
	}
	return i;
}

/** @return false after logging why the request is refused. */
static __rte_always_inline bool
wqe_post_any_send(struct wqe_sq *sq, uint32_t head, const struct rte_rdma_send_wr *wr,
		  const enum wqe_reader reader)
{
	bool has_immediate = wr->opcode == RTE_RDMA_WR_SEND_WITH_IMM ||
			     wr->opcode == RTE_RDMA_WR_RDMA_WRITE_WITH_IMM;
	struct wqe_ctrl_seg *ctrl = wqe_sq_entry(sq, head);
	uint32_t flags = wr->send_flags, size;

	ctrl->srcrb_flags = rte_cpu_to_be_32(sq->signal_all | WQE_CTRL_FLAGS_OF(flags));
	ctrl->imm = reader == WQE_SOFTWARE || has_immediate ? wr->imm_data : 0;
	size = wqe_encode_send(sq, ctrl, wr, reader);
	if (unlikely(size == 0))
		return false;
	ctrl->fence_size = WQE_FENCE_OF(flags) | size / WQE_UNIT;
	sq->wr_ids[head & sq->mask] = wr->wr_id;
	wqe_publish(ctrl, rte_cpu_to_be_32(wqe_opcode_of_wr[wr->opcode] | wqe_sq_owner(sq, head)),
		    reader);
	if (reader == WQE_HARDWARE && size > WQE_CHUNK)
		sq->stamp_until = head + sq->mask + 1;
	if (reader == WQE_HARDWARE)
		wqe_stamp(sq, head + sq->spare);
	return true;
}

/** BlueFlame gains only where the card then has nothing left to fetch. */
static inline bool
wqe_is_self_contained(const struct rte_rdma_send_wr *wr)
{
	return wr->opcode == RTE_RDMA_WR_RDMA_READ ||
	       (wr->num_sge != 0 ? wr->send_flags & RTE_RDMA_SEND_INLINE :
				   wr->opcode <= RTE_RDMA_WR_RDMA_WRITE_WITH_IMM);
}

/** For the card, it stops in silence at a request that names mbufs: those are the driver's. */
static __rte_always_inline uint16_t
wqe_post_send(struct wqe_sq *sq, const struct rte_rdma_send_wr *wrs, uint16_t n,
	      const enum wqe_reader reader)
{
	uint32_t head = sq->head;
	uint32_t room = sq->depth - (head - __atomic_load_n(&sq->tail, __ATOMIC_ACQUIRE));
	uint16_t posted;

	if (unlikely(!__atomic_load_n(&sq->open, __ATOMIC_RELAXED)))
		return wqe_refuse_closed(sq->qp_num, true);
	if (unlikely(n > room)) {
		n = room;
		rte_errno = ENOSPC;
	}
	for (posted = 0; posted < n; posted++) {
		if (likely(sq->qp_type == RTE_RDMA_QPT_RC)) {
			posted += wqe_post_plain_sends(sq, head + posted, wrs + posted, n - posted,
						       reader);
			if (likely(posted == n))
				break;
		} else if (reader == WQE_SOFTWARE && sq->qp_type == RTE_RDMA_QPT_RAW_PACKET) {
			posted += wqe_post_frames(sq, head + posted, wrs + posted, n - posted);
			if (likely(posted == n))
				break;
		}
		if (reader == WQE_HARDWARE && (wrs[posted].send_flags & RTE_RDMA_SEND_MBUF))
			break;
		if (unlikely(!wqe_post_any_send(sq, head + posted, &wrs[posted], reader))) {
			rte_errno = EINVAL;
			break;
		}
	}
	head += posted;
	if (unlikely(posted == 0))
		return 0;
	sq->head = head;
	if (reader == WQE_SOFTWARE)
		wqe_bell_ring(sq->doorbell);
	else if (posted > 1 || sq->blueflame == NULL || !wqe_is_self_contained(wrs) ||
		 !wqe_blueflame_send(sq, head - 1))
		rte_write32(rte_cpu_to_be_32(sq->qp_num << 8), sq->doorbell);
	return posted;
}

static __rte_always_inline uint16_t
wqe_post_recv(struct wqe_rq *rq, const struct rte_rdma_recv_wr *wrs, uint16_t n,
	      const enum wqe_reader reader)
{
	const bool marks_end = reader == WQE_SOFTWARE || wqe_rq_segs(rq) > 1;
	const uint32_t mask = rq->mask, stride_shift = rq->stride_shift;
	uint64_t *wr_ids = rq->wr_ids;
	uint8_t *ring = rq->ring;
	uint32_t head = rq->head;
	uint32_t room = rq->depth - (head - __atomic_load_n(&rq->tail, __ATOMIC_ACQUIRE));
	uint16_t posted;

	if (unlikely(!__atomic_load_n(&rq->open, __ATOMIC_RELAXED)))
		return wqe_refuse_closed(rq->number, false);
	if (unlikely(n > room)) {
		n = room;
		rte_errno = ENOSPC;
	}
	for (posted = 0; posted < n; posted++, head++) {
		const struct rte_rdma_recv_wr *wr = &wrs[posted];
		struct wqe_data_seg *seg = (void *)(ring + ((size_t)(head & mask) << stride_shift));
		const uint64_t wr_id = wr->wr_id;

		if (likely(wr->num_sge == 1 && wr->flags == 0 && wqe_sge_is_plain(wr->sg_list))) {
			*(wqe_unit *)seg = wqe_data_unit(wr->sg_list);
			if (marks_end)
				seg[1] = (struct wqe_data_seg){.lkey = RTE_BE32(WQE_LKEY_END)};
		} else if (unlikely(!wqe_encode_recv(rq, seg, wr))) {
			rte_errno = EINVAL;
			break;
		}
		wr_ids[head & mask] = wr_id;
	}
	if (unlikely(posted == 0))
		return 0;
	if (reader == WQE_HARDWARE) {
		rq->head = head;
		/* The card must not see the counter before the WQEs. */
		rte_io_wmb();
		*(volatile rte_be32_t *)rq->doorbell = rte_cpu_to_be_32(head & UINT16_MAX);
		return posted;
	}
	/* A full barrier: a QP that fails now either sees this post or has us ring. */
	__atomic_store_n(&rq->head, head, __ATOMIC_SEQ_CST);
	if (unlikely(__atomic_load_n(&rq->flushing, __ATOMIC_SEQ_CST)))
		wqe_bell_ring(rq->doorbell);
	return posted;
}

#endif /* WQE_POST_H */
