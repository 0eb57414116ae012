/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef FRAME_H
#define FRAME_H

/**
 * @file
 * Building a RoCE frame: header template, transport headers, payload, ICRC.
 */

#include <rte_ip.h>

#include "copy.h"
#include "send_queue.h"
#include "transport.h"

/** From this length on, a payload's copy and CRC are fused. Shorter frames are sealed in bursts. */
#define SOFT_FUSED_MIN 256

struct soft_frame {
	struct rte_mbuf *mbuf;
	uint8_t *l3;
	uint8_t *at; /**< The next byte to write. */
	uint8_t net;
	bool sealed;
};

/** How many mbufs ahead to prefetch; the processor drops requests beyond what it can track. */
#define SOFT_PREFETCH_AHEAD 10

/** Where an mbuf's data nearly always starts, found without reading the mbuf: for prefetches. */
static inline const uint8_t *
soft_usual_data(const struct rte_mbuf *frame)
{
	return (const uint8_t *)(frame + 1) + RTE_PKTMBUF_HEADROOM;
}

static inline void
soft_prefetch_to_write(const void *at)
{
#ifdef RTE_ARCH_X86
	/* For DPDK's baseline processor the compiler would ask for a shared copy. */
	__asm__ volatile("prefetchw %0" : : "m"(*(const char *)at));
#else
	__builtin_prefetch(at, 1);
#endif
}

/** Claim an mbuf's header and its first two or three lines of data, which another core read last.
 */
static __rte_always_inline void
soft_frame_prefetch(const struct rte_mbuf *mbuf, bool third_line)
{
	const uint8_t *data = soft_usual_data(mbuf);

	soft_prefetch_to_write(mbuf);
	soft_prefetch_to_write(data);
	soft_prefetch_to_write(data + RTE_CACHE_LINE_SIZE);
	if (third_line)
		soft_prefetch_to_write(data + 2 * (size_t)RTE_CACHE_LINE_SIZE);
}

/** Whether the QP's own path can be sent on now. */
static inline bool
soft_qp_path_ready(struct soft_qp *qp)
{
	struct soft_engine *engine = qp->engine;

	if (unlikely(qp->path.generation !=
			     __atomic_load_n(&engine->dev->path_generation, __ATOMIC_RELAXED) ||
		     qp->path.reach >= SOFT_REACH_PENDING))
		soft_net_build_path(engine, &qp->route, &qp->path);
	return qp->path.reach != SOFT_REACH_PENDING || qp->req.looping || qp->resp.looping;
}

#define SOFT_IPV4_HEADERS_MAX 48
#define SOFT_UDP_LENGTH_AT 4

static __rte_always_inline void
soft_path_stamp_ipv4(const struct soft_path *path, uint8_t *data, uint32_t frame_len)
{
	uint32_t l3_len = frame_len - path->l2_len, sum = path->ipv4_sum + l3_len;
	uint8_t *l3 = data + path->l2_len;

	memcpy(data, path->header, SOFT_IPV4_HEADERS_MAX);
	roce_store16(l3 + offsetof(struct rte_ipv4_hdr, total_length), l3_len);
	roce_store16(l3 + offsetof(struct rte_ipv4_hdr, hdr_checksum), ~(sum + (sum >> 16)));
	roce_store16(l3 + sizeof(struct rte_ipv4_hdr) + SOFT_UDP_LENGTH_AT,
		     l3_len - sizeof(struct rte_ipv4_hdr));
}

/** For IPv6, and for the GRH of RoCE v1. */
static inline void
soft_path_stamp_routed(const struct soft_path *path, uint8_t *data, uint32_t frame_len)
{
	uint32_t payload_len = frame_len - path->l2_len - ROCE_GRH_LEN;
	uint8_t *l3 = data + path->l2_len;

	memcpy(data, path->header, SOFT_PATH_HEADER_MAX);
	roce_store16(l3 + offsetof(struct rte_rdma_grh, paylen), payload_len);
	if (path->net == ROCE_NET_IPV6)
		roce_store16(l3 + ROCE_GRH_LEN + SOFT_UDP_LENGTH_AT, payload_len);
}

/** Start a frame whose transport headers, payload and pad will take `length` bytes. */
static __rte_always_inline bool
soft_frame_begin(struct soft_engine *engine, const struct soft_path *path, uint32_t length,
		 struct soft_frame *frame)
{
	uint32_t frame_len = path->header_len + length + ROCE_ICRC_LEN;
	struct rte_mbuf *mbuf = soft_engine_alloc_sized(engine, frame_len);
	uint8_t *data;

	if (unlikely(mbuf == NULL))
		return false;
	if (engine->nb_stashed >= SOFT_PREFETCH_AHEAD)
		soft_frame_prefetch(engine->stash[engine->nb_stashed - SOFT_PREFETCH_AHEAD], false);
	data = (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
	*frame = (struct soft_frame){mbuf, data + path->l2_len, data + path->header_len, path->net,
				     false};
	if (likely(path->net == ROCE_NET_IPV4))
		soft_path_stamp_ipv4(path, data, frame_len);
	else
		soft_path_stamp_routed(path, data, frame_len);
	return true;
}

static __rte_always_inline void
soft_frame_put32(struct soft_frame *frame, uint32_t value)
{
	roce_store32(frame->at, value);
	frame->at += sizeof(value);
}

static __rte_always_inline void
soft_frame_put(struct soft_frame *frame, const void *bytes, size_t length)
{
	memcpy(frame->at, bytes, length);
	frame->at += length;
}

/** @param psn With ROCE_BTH_ACK_REQUEST or nothing above its 24 bits. */
static __rte_always_inline void
soft_frame_put_bth(struct soft_frame *frame, uint8_t opcode, uint8_t flags, uint16_t pkey,
		   rte_be32_t qpn, uint32_t psn)
{
	soft_frame_put32(frame, (uint32_t)opcode << 24 | (uint32_t)flags << 16 | pkey);
	soft_frame_put(frame, &qpn, sizeof(qpn));
	soft_frame_put32(frame, psn);
}

/** Start a packet of a connected QP, and write its BTH. */
static __rte_always_inline bool
soft_packet_begin(struct soft_qp *qp, uint8_t opcode, uint8_t flags, uint32_t psn,
		  uint32_t payload_len, struct soft_frame *frame)
{
	struct soft_engine *engine = qp->engine;
	uint32_t pad = roce_pad_len(payload_len);

	if (unlikely(!soft_frame_begin(engine, &qp->path,
				       roce_opcodes[opcode].header_len + payload_len + pad, frame)))
		return false;
	soft_frame_put_bth(frame, opcode, flags | qp->bth_flags | pad << ROCE_BTH_PAD_SHIFT,
			   engine->dev->pkeys[qp->pkey_index], qp->dest_qpn, psn);
	return true;
}

static __rte_always_inline void
soft_frame_put_pad(struct soft_frame *frame, uint32_t payload_len)
{
	/* A whole word of zeros; the ICRC overwrites the excess. */
	memset(frame->at, 0, ROCE_ICRC_LEN);
	frame->at += roce_pad_len(payload_len);
}

/** Write the whole payload from one piece of memory. */
static __rte_always_inline void
soft_frame_put_payload(struct soft_frame *frame, const uint8_t *data, uint32_t length)
{
	if (length < SOFT_FUSED_MIN) {
		soft_copy(frame->at, data, length);
		frame->at += length;
		soft_frame_put_pad(frame, length);
		return;
	}
	roce_icrc_copy_and_store(frame->net, frame->l3, frame->at - frame->l3, data, length);
	frame->at += length + roce_pad_len(length);
	frame->sealed = true;
}

/** The same for a QP that is `guarded`. @return false, with the frame freed, after a fault. */
static inline bool
soft_frame_put_guarded(struct soft_frame *frame, const uint8_t *data, uint32_t length)
{
	if (!soft_guarded_read(frame->at, data, length)) {
		rte_pktmbuf_free(frame->mbuf);
		return false;
	}
	frame->at += length;
	soft_frame_put_pad(frame, length);
	return true;
}

bool soft_frame_gather_rare(struct soft_qp *qp, struct soft_frame *frame,
			    const struct soft_send *send, const struct wqe_data_seg *data,
			    uint32_t offset, uint32_t length);

/** Whether the first data segment of a WQE that is not empty is all of it, and registered. */
static __rte_always_inline bool
soft_send_is_one_buffer(const struct soft_send *send, const struct wqe_data_seg *data)
{
	return rte_be_to_cpu_32(data->byte_count) == send->length &&
	       !(send->flags & SOFT_SEND_MBUFS) && send->length < WQE_INLINE;
}

/** Write part of a WQE's payload. @return false, with the frame freed, if a key is bad. */
static __rte_always_inline bool
soft_frame_gather(struct soft_qp *qp, struct soft_frame *frame, const struct soft_send *send,
		  const struct wqe_data_seg *data, uint32_t offset, uint32_t length)
{
	struct soft_frame escaped;
	bool gathered;

	if (unlikely(length == 0))
		return true;
	if (likely(soft_send_is_one_buffer(send, data))) {
		const uint8_t *from = soft_seg_resolve(qp, qp->pd, data, offset, length, 0);

		if (likely(from != NULL && !qp->guarded)) {
			soft_frame_put_payload(frame, from, length);
			return true;
		}
	}
	/* A copy, so that the common path can keep the frame in registers. */
	escaped = *frame;
	gathered = soft_frame_gather_rare(qp, &escaped, send, data, offset, length);
	*frame = escaped;
	return gathered;
}

void soft_frame_divert(struct soft_qp *qp, struct rte_mbuf *mbuf, uint8_t reach, bool forced);
/** Compute the ICRC of the frames that wait for it. */
void soft_frames_seal(struct soft_engine *engine);

/** Queue a frame for the link, or for the device itself. */
static __rte_always_inline void
soft_frame_finish(struct soft_qp *qp, const struct soft_frame *frame, uint8_t reach, bool forced)
{
	struct soft_engine *engine = qp->engine;

	if (!frame->sealed)
		engine->unsealed[engine->nb_unsealed++] =
			(struct roce_icrc_job){frame->l3, frame->at - frame->l3, frame->net};
	if (unlikely(qp->rate.ps_per_byte != 0))
		soft_pace_charge(qp, frame->mbuf->pkt_len);
	soft_count(qp, SOFT_C_SENT_PKTS, 1);
	if (likely(reach == SOFT_REACH_LINK && !forced))
		engine->tx[engine->nb_tx++] = frame->mbuf;
	else
		soft_frame_divert(qp, frame->mbuf, reach, forced);
}

/** Frames that QPs may still queue outside their turns. */
static inline unsigned int
soft_answer_room(const struct soft_engine *engine)
{
	unsigned int queued = engine->nb_tx + engine->nb_looped;
	unsigned int most = SOFT_TX_ANSWERS + engine->nb_control;

	return queued < most ? most - queued : 0;
}

/**
 * What a packet takes of a turn's budget. After a loss the window is small, and turns of long
 * packets must be shorter still, or the two ends would work by turns and not side by side.
 */
static inline unsigned int
soft_packet_weight(const struct soft_qp *qp, uint32_t payload_len)
{
	const uint64_t memory_ns = 50000000;
	uint64_t loss_at = qp->req.loss_at;
	if (likely(loss_at == 0 || qp->engine->now - loss_at > memory_ns))
		return 1;
	return RTE_MAX(payload_len / 1024, 1u);
}

static inline bool
soft_qp_must_wait(struct soft_qp *qp)
{
	return unlikely(qp->rate.ps_per_byte != 0) && soft_pace_holds(qp);
}

#endif /* FRAME_H */
