/* SPDX-License-Identifier: BSD-3-Clause */

#include "frame.h"

/* Below this, two more mbufs and a reference count cost more than the copy. */
#define BY_REFERENCE_MIN 512

void
soft_frames_seal(struct soft_engine *engine)
{
	if (engine->nb_unsealed == 0)
		return;
	roce_icrc_store_burst(engine->unsealed, engine->nb_unsealed);
	engine->nb_unsealed = 0;
}

void
soft_frame_divert(struct soft_qp *qp, struct rte_mbuf *mbuf, uint8_t reach, bool forced)
{
	struct soft_engine *engine = qp->engine;

	if (forced || reach == SOFT_REACH_SELF) {
		mbuf->packet_type = forced ? SOFT_PTYPE_FORCED : 0;
		engine->looped[engine->nb_looped++] = mbuf;
		return;
	}
	/* No seal may be left to land in a freed mbuf. */
	soft_frames_seal(engine);
	soft_count(qp, SOFT_C_UNREACHABLE, 1);
	rte_pktmbuf_free(mbuf);
}

static struct rte_mbuf *
reference_to(struct soft_engine *engine, struct rte_mbuf *owner, const uint8_t *piece,
	     uint32_t length)
{
	struct rte_mbuf *link;

	if (rte_mbuf_refcnt_read(owner) > INT16_MAX / 2)
		return NULL;
	link = soft_engine_alloc(engine);
	if (link == NULL)
		return NULL;
	rte_pktmbuf_attach(link, owner);
	link->data_off = piece - (const uint8_t *)link->buf_addr;
	link->data_len = length;
	return link;
}

/* Chain the headers, references to the caller's mbufs, and a last mbuf for the pad and the ICRC. */
static bool
chain_by_reference(struct soft_qp *qp, struct soft_frame *frame, struct soft_gather gather,
		   uint32_t length)
{
	struct soft_engine *engine = qp->engine;
	uint32_t crc = roce_icrc_begin(frame->net, frame->l3, frame->at - frame->l3);
	struct rte_mbuf *head = frame->mbuf, *last = head, *trailer = NULL;
	uint32_t left = length, pad = roce_pad_len(length);
	uint16_t nb_segs = 2;
	uint8_t *end;

	while (left != 0 && nb_segs < engine->dev->link.max_segs) {
		const uint8_t *piece;
		uint32_t piece_len = soft_gather_next(qp, &gather, left, &piece);

		last->next = reference_to(engine, gather.mbuf, piece, piece_len);
		if (last->next == NULL)
			break;
		last = last->next;
		crc = roce_icrc_update(crc, piece, piece_len);
		left -= piece_len;
		nb_segs++;
	}
	if (left == 0)
		trailer = soft_engine_alloc(engine);
	if (trailer == NULL) {
		rte_pktmbuf_free(head->next);
		head->next = NULL;
		return false;
	}
	end = rte_pktmbuf_mtod(trailer, uint8_t *);
	memset(end, 0, pad);
	roce_icrc_store(roce_icrc_update(crc, end, pad), end + pad);
	trailer->data_len = pad + ROCE_ICRC_LEN;
	last->next = trailer;
	head->data_len = frame->at - rte_pktmbuf_mtod(head, uint8_t *);
	head->nb_segs = nb_segs;
	frame->sealed = true;
	return true;
}

bool
soft_frame_gather_rare(struct soft_qp *qp, struct soft_frame *frame, const struct soft_send *send,
		       const struct wqe_data_seg *data, uint32_t offset, uint32_t length)
{
	const struct soft_link *link = &qp->engine->dev->link;
	struct soft_gather gather = soft_gather_from(data, offset), ahead = gather;
	const uint8_t *piece;

	if ((send->flags & SOFT_SEND_MBUFS) && length >= BY_REFERENCE_MIN && link->foreign_mbufs &&
	    link->max_segs > 2 && chain_by_reference(qp, frame, gather, length))
		return true;
	if (soft_gather_next(qp, &ahead, length, &piece) == length) {
		if (qp->guarded)
			return soft_frame_put_guarded(frame, piece, length);
		soft_frame_put_payload(frame, piece, length);
		return true;
	}
	if (!soft_gather_copy(qp, &gather, frame->at, length)) {
		rte_pktmbuf_free(frame->mbuf);
		return false;
	}
	frame->at += length;
	soft_frame_put_pad(frame, length);
	return true;
}
