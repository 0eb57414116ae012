/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_FRAME_H
#define SOFT_ROCE_FRAME_H

/**
 * @file
 * Building a RoCE frame: the path's headers, the transport headers, payload, ICRC.
 */

#include "roce/congestion.h"

/** From this length on, a payload's copy and CRC are fused. Other ICRCs are computed in bursts. */
#define SOFT_LONG_PAYLOAD 256

/** A frame that is being built. */
struct soft_frame {
	struct rte_mbuf *mbuf;
	uint8_t *data;
};

/** A template as a burst of frames uses it. A loop that makes no call keeps this in registers. */
struct soft_stamp {
	soft_vector headers[4];
	soft_vector rearm;
	soft_vector lengths;
	const uint8_t *more_headers; /**< NULL if those above are all. */
	size_t psn_at;
};

static __rte_always_inline struct soft_stamp
soft_stamp_of(const struct soft_io *io, const struct soft_template *template)
{
	const struct soft_path *path = &template->path;
	const soft_vector *headers = (const soft_vector *)path->header;
	const size_t end = path->header_len + sizeof(struct roce_bth) + 2 * ROCE_WORD_LEN;

	return (struct soft_stamp){
		{headers[0], headers[1], headers[2], headers[3]},
		io->rearm,
		soft_mbuf_lengths(template->frame_len),
		end > 4 * sizeof(*headers) ? (const uint8_t *)&headers[4] : NULL,
		path->header_len + offsetof(struct roce_bth, psn),
	};
}

/** Start a frame in the next mbuf of soft_io_take(). @param psn With the AckReq bit. */
static __rte_always_inline struct soft_frame
soft_frame_stamp(struct rte_mbuf ***top, const struct soft_stamp *stamp, rte_be32_t psn)
{
	struct rte_mbuf *mbuf = soft_mbuf_take(top, stamp->rearm, stamp->lengths);
	soft_vector *data = RTE_PTR_ADD(mbuf->buf_addr, RTE_PKTMBUF_HEADROOM);

	data[0] = stamp->headers[0];
	data[1] = stamp->headers[1];
	data[2] = stamp->headers[2];
	data[3] = stamp->headers[3];
	if (stamp->more_headers != NULL)
		memcpy(&data[4], stamp->more_headers,
		       SOFT_PATH_HEADER_MAX - sizeof(stamp->headers));
	*(roce_unaligned32 *)RTE_PTR_ADD(data, stamp->psn_at) = psn;
	return (struct soft_frame){mbuf, (uint8_t *)data};
}

/** Start one frame. @return false for want of an mbuf. */
static __rte_always_inline bool
soft_frame_begin(struct soft_io *io, const struct soft_template *template, rte_be32_t psn,
		 struct soft_frame *frame)
{
	struct soft_stamp stamp;
	struct rte_mbuf **top;

	if (unlikely(soft_io_reserve(io, 1) == 0))
		return false;
	top = soft_io_take(io, 1);
	stamp = soft_stamp_of(io, template);
	*frame = soft_frame_stamp(&top, &stamp, psn);
	return true;
}

static inline rte_be32_t
soft_wire_psn(uint32_t psn)
{
	return rte_cpu_to_be_32(psn) & RTE_BE32(ROCE_24_BITS);
}

/** Queue a frame that lacks only its ICRC. */
static __rte_always_inline void
soft_frame_queue(struct soft_transport *transport, const struct soft_template *template,
		 struct soft_frame frame)
{
	*transport->next_job++ = (struct roce_icrc_job){frame.data + template->path.l2_len,
							template->covered_len, template->path.net};
	transport->io.tx[transport->io.nb_tx++] = frame.mbuf;
}

/** Zero a payload's pad: a whole word, of which the ICRC overwrites the excess. */
static __rte_always_inline uint8_t *
soft_padded(uint8_t *payload, size_t length)
{
	memset(payload + length, 0, ROCE_ICRC_LEN);
	return payload;
}

/** Copy the payload from one piece of memory, and queue the frame. */
static __rte_always_inline void
soft_frame_finish(struct soft_transport *transport, const struct soft_template *template,
		  struct soft_frame frame, const uint8_t *payload, uint32_t length)
{
	const struct soft_path *path = &template->path;

	if (length < SOFT_LONG_PAYLOAD) {
		soft_copy_short(soft_padded(frame.data + template->payload_at, length), payload,
				length);
		soft_frame_queue(transport, template, frame);
	} else {
		roce_icrc_copy_and_store(path->net, frame.data + path->l2_len,
					 template->payload_at - path->l2_len, payload, length);
		transport->io.tx[transport->io.nb_tx++] = frame.mbuf;
	}
}

/** The same from any WQE. @return false, with the frame freed and the WQE failed, if a key is bad.
 */
bool soft_frame_gather(struct soft_qp *qp, const struct soft_template *template,
		       struct soft_frame frame, struct soft_send *send, uint32_t offset,
		       uint32_t length);

/** A WQE's data if that is one piece which the processor may simply read; else NULL. */
static __rte_always_inline const uint8_t *
soft_send_data(const struct soft_qp *qp, struct soft_translation *last,
	       const struct soft_send *send, const struct wqe_data_seg *list)
{
	/* The whole buffer, so that a bad end fails the request before any packet. */
	if (likely(send->flags & SOFT_SEND_ONE_BUFFER))
		return soft_seg_translate(&qp->domain, last, list, send->length, 0);
	return send->flags & SOFT_SEND_INLINE ? soft_seg_inline_data(list) : NULL;
}

void soft_frames_divert(struct soft_qp *qp, uint32_t first, uint8_t reach, bool forced);

/** Count the frames that a QP has queued from `first` on, and leave the link those for it. */
static __rte_always_inline void
soft_frames_route(struct soft_qp *qp, uint32_t first, uint8_t reach, bool forced)
{
	soft_count(qp, SOFT_C_SENT_PKTS, qp->transport->io.nb_tx - first);
	if (unlikely(reach != SOFT_REACH_LINK || forced))
		soft_frames_divert(qp, first, reach, forced);
}

/** After a frame is queued: whether pacing ends the turn. */
static __rte_always_inline bool
soft_frame_ends_turn(struct soft_qp *qp)
{
	const struct soft_io *io = &qp->transport->io;

	if (likely(qp->rate.ps_per_byte == 0))
		return false;
	soft_pace_charge(qp, io->tx[io->nb_tx - 1]->pkt_len);
	return soft_pace_holds(qp);
}

/**
 * What a packet takes of a pass's budget of SOFT_BURST. After a loss the window is small, and turns
 * of long packets must be shorter still, or the two ends would work by turns and not side by side.
 */
static __rte_always_inline int
soft_packet_cost(const struct soft_qp *qp, uint32_t payload_len)
{
	const uint64_t memory_ns = 50000000;

	if (payload_len < SOFT_LONG_PAYLOAD)
		return 1;
	if (likely(qp->req.loss_at == 0 || soft_now(qp) - qp->req.loss_at > memory_ns))
		return 2;
	return 2 * RTE_MAX(payload_len / 1024, 1u);
}

#endif /* SOFT_ROCE_FRAME_H */
