/* SPDX-License-Identifier: BSD-3-Clause */

/* What the responder sends: responses in PSN order, then the one ACK or NAK that it owes. */

#include <errno.h>
#include <stdlib.h>

#include "frame.h"

/* As many chances as the retries of a requester would have given it. */
#define LAST_ACK_REPEATS 7

int
soft_replies_reserve(struct soft_qp *qp, uint8_t max_dest_rd_atomic)
{
	/* Cards round their depth up, and then have that many requests under way. */
	const uint32_t depth = rte_align32pow2(max_dest_rd_atomic);
	struct soft_responder *resp = &qp->resp;
	struct soft_replies *old = resp->replies, *grown;

	if (depth > (old != NULL ? old->depth : 0)) {
		grown = malloc(sizeof(*grown) +
			       depth * (2 * sizeof(*grown->room) + sizeof(*grown->atomics)));
		if (grown == NULL)
			return RTE_RDMA_REFUSE(ENOMEM, "no memory for %u responder resources",
					       depth);
		*grown = (struct soft_replies){grown->room, (void *)&grown->room[2 * (size_t)depth],
					       0, depth};
		if (old != NULL) {
			memcpy(grown->queue, old->queue, resp->nb_replies * sizeof(*old->queue));
			for (uint32_t age = soft_atomics_kept(old); age != 0; age--)
				grown->atomics[grown->nb_atomics++] =
					old->atomics[(old->nb_atomics - age) & (old->depth - 1)];
		}
		resp->replies = grown;
		free(old);
	}
	resp->max_requests = depth;
	return 0;
}

static uint32_t
end_of(const struct soft_qp *qp, const struct soft_reply *reply)
{
	return reply->psn + soft_packets_for(qp, reply->length);
}

static void
remove_at(struct soft_qp *qp, unsigned int i)
{
	struct soft_replies *replies = qp->resp.replies;

	if (unlikely(i != 0))
		memmove(replies->queue + 1, replies->queue, i * sizeof(*replies->queue));
	replies->queue = --qp->resp.nb_replies != 0 ? replies->queue + 1 : replies->room;
}

static void
insert_at(struct soft_qp *qp, unsigned int i, const struct soft_reply *reply)
{
	struct soft_replies *replies = qp->resp.replies;
	const unsigned int count = qp->resp.nb_replies++;

	if (unlikely(replies->queue + count == replies->room + 2 * (size_t)replies->depth))
		replies->queue = memmove(replies->room, replies->queue, count * sizeof(*reply));
	if (unlikely(i != count))
		memmove(replies->queue + i + 1, replies->queue + i, (count - i) * sizeof(*reply));
	replies->queue[i] = *reply;
}

static unsigned int
count_repeated(const struct soft_qp *qp)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < qp->resp.nb_replies; i++)
		count += qp->resp.replies->queue[i].repeated;
	return count;
}

bool
soft_replies_have_room(const struct soft_qp *qp)
{
	const struct soft_responder *resp = &qp->resp;

	return resp->nb_replies < resp->max_requests ||
	       resp->nb_replies - count_repeated(qp) < resp->max_requests;
}

void
soft_reply_queue(struct soft_qp *qp, const struct soft_reply *reply)
{
	struct soft_responder *resp = &qp->resp;
	const struct soft_replies *replies = resp->replies;
	unsigned int at = resp->nb_replies;

	if (unlikely(reply->repeated)) {
		uint32_t end = end_of(qp, reply);

		for (at = 0;
		     at < resp->nb_replies && !soft_psn_before(reply->psn, replies->queue[at].psn);
		     at++)
			if (!soft_psn_before(end_of(qp, &replies->queue[at]), end))
				return; /* It is about to be sent anyway. */
		/* Half of the queue stays free for new requests. */
		if (count_repeated(qp) >= replies->depth)
			return;
		while (at < resp->nb_replies &&
		       !soft_psn_before(end, end_of(qp, &replies->queue[at])))
			remove_at(qp, at);
	}
	insert_at(qp, at, reply);
	soft_qp_schedule(qp);
}

static __rte_always_inline bool
begin_answer(struct soft_qp *qp, uint8_t operation, uint32_t psn, uint8_t syndrome, uint32_t msn,
	     uint32_t payload_len, struct soft_frame *frame)
{
	if (unlikely(!soft_packet_begin(qp, qp->service | operation, 0, psn & ROCE_24_BITS,
					payload_len, frame)))
		return false;
	if (operation != ROCE_READ_RESPONSE_MIDDLE)
		soft_frame_put32(frame, (uint32_t)syndrome << 24 | (msn & ROCE_24_BITS));
	return true;
}

static bool
send_ack(struct soft_qp *qp, uint32_t psn, uint8_t syndrome)
{
	struct soft_frame frame;

	if (!begin_answer(qp, ROCE_ACK, psn, syndrome, qp->resp.msn, 0, &frame))
		return false;
	soft_frame_finish(qp, &frame, qp->path.reach, qp->resp.looping);
	return true;
}

/* The region went away under a READ. A repeated request may be a stale copy, so it fails no QP. */
static bool
refuse_read(struct soft_qp *qp, const struct soft_reply *reply)
{
	struct soft_responder *resp = &qp->resp;

	if (!send_ack(qp, reply->psn, ROCE_NAK_ACCESS))
		return false;
	soft_count(qp, SOFT_C_ACCESS_ERRORS, 1);
	if (reply->repeated) {
		remove_at(qp, 0);
		return true;
	}
	resp->nb_replies = 0;
	resp->answer = 0;
	soft_qp_fail(qp, RTE_RDMA_EVENT_QP_ACCESS_ERR);
	return true;
}

static __rte_always_inline bool
send_response(struct soft_qp *qp, struct soft_reply *reply)
{
	static const uint8_t operations[2][2] = {
		{ROCE_READ_RESPONSE_FIRST, ROCE_READ_RESPONSE_ONLY},
		{ROCE_READ_RESPONSE_MIDDLE, ROCE_READ_RESPONSE_LAST},
	};
	uint32_t length = RTE_MIN(reply->length, (uint32_t)qp->mtu);
	bool last = length == reply->length;
	const uint8_t *data = NULL;
	struct soft_frame frame;

	if (likely(length != 0)) {
		data = soft_key_resolve(qp, reply->pd, reply->rkey, reply->va, length,
					RTE_RDMA_ACCESS_REMOTE_READ);
		if (unlikely(data == NULL))
			return refuse_read(qp, reply);
	}
	if (!begin_answer(qp, reply->atomic ? ROCE_ATOMIC_ACK : operations[reply->started][last],
			  reply->psn, ROCE_AETH_ACK_NO_CREDITS, reply->msn, length, &frame))
		return false;
	if (likely(data != NULL)) {
		if (likely(!qp->guarded))
			soft_frame_put_payload(&frame, data, length);
		else if (!soft_frame_put_guarded(&frame, data, length))
			return refuse_read(qp, reply);
	} else if (reply->atomic) {
		roce_store64(frame.at, reply->va);
		frame.at += sizeof(reply->va);
	}
	soft_count(qp, SOFT_C_SENT_BYTES, length);

	soft_frame_finish(qp, &frame, qp->path.reach, qp->resp.looping);
	reply->started = true;
	reply->psn++;
	reply->va += length;
	reply->length -= length;
	if (last)
		remove_at(qp, 0);
	return true;
}

/* Up to `most` middle responses of a READ that has started. @return How many. */
static __rte_noinline unsigned int
send_middles(struct soft_qp *qp, struct soft_reply *reply, unsigned int most)
{
	unsigned int n = RTE_MIN(most, soft_packets_for(qp, reply->length) - 1);
	const uint8_t *payload;

	if (n < 2 || qp->resp.looping)
		return 0;
	payload = soft_region_resolve(qp, reply->pd, reply->rkey, reply->va, n << qp->mtu_shift,
				      RTE_RDMA_ACCESS_REMOTE_READ);
	if (payload == NULL)
		return 0;
	n = soft_send_middles(qp, ROCE_READ_RESPONSE_MIDDLE, reply->psn, payload, n);
	reply->psn += n;
	reply->va += n << qp->mtu_shift;
	reply->length -= n << qp->mtu_shift;
	return n;
}

unsigned int
soft_replies_run(struct soft_qp *qp, unsigned int budget)
{
	struct soft_responder *resp = &qp->resp;
	unsigned int sent = 0;

	while (resp->nb_replies != 0 && sent < budget && !soft_qp_must_wait(qp)) {
		struct soft_reply *reply = resp->replies->queue;
		unsigned int weight =
			soft_packet_weight(qp, RTE_MIN(reply->length, (uint32_t)qp->mtu));
		unsigned int n =
			reply->started ? send_middles(qp, reply, (budget - sent) / weight) : 0;

		if (n == 0 && !send_response(qp, reply))
			break;
		sent = RTE_MIN(sent + RTE_MAX(n, 1u) * weight, budget);
	}
	if (resp->nb_replies == 0 && resp->answer != 0)
		soft_qp_answer_later(qp);
	return sent;
}

bool
soft_replies_repair(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;
	const struct soft_reply *reply = resp->replies->queue;
	const bool lone = reply->repeated && reply->length <= qp->mtu &&
			  (resp->nb_replies == 1 || !reply[1].repeated);

	/* Never twice running, or a peer that repeats itself would take all the QP's turns. */
	resp->repaired = lone && !resp->repaired && soft_replies_run(qp, 1) != 0;
	return resp->repaired;
}

static __rte_noinline bool
send_cnp(struct soft_qp *qp)
{
	static const uint8_t reserved[ROCE_CNP_RESERVED_LEN];
	const struct soft_dev *dev = qp->engine->dev;
	struct soft_route route = qp->route;
	struct soft_frame frame;
	struct soft_path path;

	route.traffic_class = dev->args->cnp_dscp << 2 | ROCE_ECN_CAPABLE;
	soft_net_build_path(qp->engine, &route, &path);
	if (!soft_frame_begin(qp->engine, &path, roce_opcodes[ROCE_CNP].header_len, &frame))
		return false;
	soft_frame_put_bth(&frame, ROCE_CNP, 0, dev->pkeys[qp->pkey_index],
			   qp->dest_qpn | RTE_BE32(ROCE_BTH_BECN), 0);
	soft_frame_put(&frame, reserved, sizeof(reserved));
	soft_count(qp, SOFT_C_CNP_SENT, 1);
	soft_frame_finish(qp, &frame, path.reach, false);
	return true;
}

bool
soft_answer(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;

	if (unlikely(!soft_qp_path_ready(qp))) {
		soft_qp_park(qp);
		return true;
	}
	if (unlikely(resp->cnp_due) && !send_cnp(qp))
		return false;
	resp->cnp_due = false;
	/* An ACK ahead of the responses would say that they were lost. */
	if (resp->answer == 0 || resp->nb_replies != 0)
		return true;
	if (!send_ack(qp, resp->psn - (resp->answer == ROCE_AETH_ACK_NO_CREDITS), resp->answer))
		return false;
	resp->answer = 0;
	resp->acknowledged = true;
	return true;
}

void
soft_answer_for_good(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;
	struct soft_engine *engine = qp->engine;

	if (resp->answer != 0 && soft_answer_room(engine) != 0)
		soft_answer(qp);
	if (!resp->acknowledged || resp->nb_replies != 0 || resp->looping ||
	    !soft_qp_path_ready(qp) || qp->path.reach != SOFT_REACH_LINK)
		return;
	resp->acknowledged = false;
	for (unsigned int i = 0; i < LAST_ACK_REPEATS && soft_answer_room(engine) != 0; i++)
		send_ack(qp, resp->psn - 1, ROCE_AETH_ACK_NO_CREDITS);
}
