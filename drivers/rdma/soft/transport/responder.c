/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests of the connected transports: put in order, checked, and only then executed. */

#include "frame.h"
#include "receive.h"

/* Packets held for a peer that has gone are given up after this long. */
#define HOLD_NS 1000000000

enum outcome {
	EXECUTED,
	NOT_READY,
	INVALID_REQUEST,
	ACCESS_VIOLATION,
	TOO_LONG,	  /* For the receive. */
	BAD_RECEIVE,	  /* Its key is. */
	OPERATION_FAILED, /* Through no fault of the request. */
};

static __rte_always_inline bool
continues_properly(const struct soft_qp *qp, const struct roce_packet *packet)
{
	uint8_t flags = packet->op.flags;

	if (qp->resp.message_kind != (flags & ROCE_STARTS ? 0 : packet->op.kind))
		return false;
	return flags & ROCE_ENDS ? packet->payload_len <= qp->mtu : packet->payload_len == qp->mtu;
}

static __rte_always_inline enum outcome
complete_message(struct soft_qp *qp, const struct roce_packet *packet, uint8_t opcode)
{
	struct soft_cqe *entry = soft_receive_completion(qp);

	if (unlikely(entry == NULL))
		return OPERATION_FAILED;
	if (opcode != WQE_CQE_RECV_SEND)
		memcpy(&entry->cqe.immed_rss_invalid, roce_packet_payload(packet) - ROCE_WORD_LEN,
		       ROCE_WORD_LEN);
	soft_receive_publish(qp, entry, opcode, packet->bth->flags & ROCE_BTH_SOLICITED);
	return EXECUTED;
}

static __rte_always_inline enum outcome
execute_send(struct soft_qp *qp, struct soft_rx *rx)
{
	const struct roce_packet *packet = &rx->packet;
	const uint8_t *data = roce_packet_payload(packet);
	uint8_t flags = packet->op.flags, syndrome;

	if (unlikely(!soft_receive_take(qp)) ||
	    (unlikely(qp->takes_mbufs) && !soft_receive_charge(qp, rx->frame, flags & ROCE_ENDS)))
		return NOT_READY;
	if (unlikely(flags & ROCE_HAS_IETH) &&
	    !soft_window_invalidate(qp, roce_load32(data - ROCE_WORD_LEN)))
		return ACCESS_VIOLATION;
	syndrome = soft_receive_place(qp, &rx->frame, data, packet->payload_len);
	if (unlikely(syndrome != WQE_OK)) {
		if (syndrome == SOFT_RECEIVE_NO_MBUF)
			return NOT_READY;
		return syndrome == WQE_ERR_LOCAL_LENGTH ? TOO_LONG : BAD_RECEIVE;
	}
	if (!(flags & ROCE_ENDS))
		return EXECUTED;
	return complete_message(qp, packet,
				flags & ROCE_HAS_IMM  ? WQE_CQE_RECV_SEND_IMM :
				flags & ROCE_HAS_IETH ? WQE_CQE_RECV_SEND_INV :
							WQE_CQE_RECV_SEND);
}

static __rte_always_inline enum outcome
execute_write(struct soft_qp *qp, const struct roce_packet *packet)
{
	struct soft_responder *resp = &qp->resp;
	uint32_t length = packet->payload_len, checked = length;
	uint8_t flags = packet->op.flags;
	uint8_t *to = NULL;

	if (flags & ROCE_STARTS) {
		const struct roce_reth *reth = roce_packet_eth(packet);

		resp->write_va = rte_be_to_cpu_64(reth->va);
		resp->write_rkey = rte_be_to_cpu_32(reth->rkey);
		resp->write_left = resp->write_length = checked = rte_be_to_cpu_32(reth->length);
	}
	if (unlikely(!(qp->access & RTE_RDMA_ACCESS_REMOTE_WRITE) ||
		     resp->write_left > ROCE_MAX_MESSAGE ||
		     (flags & ROCE_ENDS ? length != resp->write_left : length > resp->write_left)))
		return INVALID_REQUEST;
	/* The whole range at the first packet, and the key again at each, since it may have gone.
	 */
	if (likely(checked != 0)) {
		to = soft_key_resolve(qp, qp->pd, resp->write_rkey, resp->write_va, checked,
				      RTE_RDMA_ACCESS_REMOTE_WRITE);
		if (unlikely(to == NULL))
			return ACCESS_VIOLATION;
	}
	if (unlikely(flags & ROCE_HAS_IMM) && !soft_receive_take(qp))
		return NOT_READY;
	if (likely(to != NULL && !qp->guarded))
		soft_place_ordered(qp->engine, to, roce_packet_payload(packet), length);
	else if (!soft_guarded_write(to, roce_packet_payload(packet), length))
		return ACCESS_VIOLATION;
	resp->write_va += length;
	resp->write_left -= length;
	if (likely(!(flags & ROCE_HAS_IMM)))
		return EXECUTED;
	resp->receive.placed = resp->write_length;
	return complete_message(qp, packet, WQE_CQE_RECV_WRITE_IMM);
}

/* The response that a READ, a flush or an atomic write gets. */
static struct soft_reply
reply_to(const struct soft_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
	const struct roce_reth *reth = roce_packet_eth(packet);

	return (struct soft_reply){
		.va = rte_be_to_cpu_64(reth->va),
		.rkey = rte_be_to_cpu_32(reth->rkey),
		.length = packet->op.kind == ROCE_KIND_READ ? rte_be_to_cpu_32(reth->length) : 0,
		.pd = qp->pd,
		.psn = psn,
		.msn = qp->resp.msn + (psn == qp->resp.psn),
	};
}

static enum outcome
check_read(struct soft_qp *qp, const struct soft_reply *reply)
{
	if (!(qp->access & RTE_RDMA_ACCESS_REMOTE_READ) || reply->length > ROCE_MAX_MESSAGE)
		return INVALID_REQUEST;
	if (reply->length != 0 &&
	    soft_key_resolve(qp, qp->pd, reply->rkey, reply->va, reply->length,
			     RTE_RDMA_ACCESS_REMOTE_READ) == NULL)
		return ACCESS_VIOLATION;
	return EXECUTED;
}

static enum outcome
find_word(struct soft_qp *qp, const struct soft_reply *reply, uint32_t access, uint64_t **word)
{
	if (!(qp->access & access) || reply->va % sizeof(uint64_t) != 0)
		return INVALID_REQUEST;
	*word = (void *)soft_key_resolve(qp, qp->pd, reply->rkey, reply->va, sizeof(uint64_t),
					 access);
	if (*word == NULL)
		return ACCESS_VIOLATION;
	return (uintptr_t)*word % sizeof(uint64_t) == 0 ? EXECUTED : INVALID_REQUEST;
}

static enum outcome
execute_atomic(struct soft_qp *qp, const struct roce_packet *packet, struct soft_reply *reply)
{
	const struct roce_atomic_eth *eth = roce_packet_eth(packet);
	struct soft_replies *replies = qp->resp.replies;
	bool adds = (packet->bth->opcode & ~ROCE_SERVICE_MASK) == ROCE_FETCH_ADD;
	struct soft_atomic atomic = {adds ? SOFT_FETCH_ADD : SOFT_COMPARE_SWAP, NULL,
				     rte_be_to_cpu_64(eth->swap_add),
				     rte_be_to_cpu_64(eth->compare)};
	enum outcome outcome = find_word(qp, reply, RTE_RDMA_ACCESS_REMOTE_ATOMIC, &atomic.word);

	if (outcome != EXECUTED)
		return outcome;
	if (!soft_atomic_execute(&atomic, qp->guarded))
		return ACCESS_VIOLATION;
	replies->atomics[replies->nb_atomics++ & (replies->depth - 1)] =
		(struct soft_atomic_result){atomic.original, reply->psn};
	reply->va = atomic.original;
	reply->atomic = true;
	return EXECUTED;
}

static enum outcome
execute_atomic_write(struct soft_qp *qp, const struct roce_packet *packet,
		     const struct soft_reply *reply)
{
	const struct roce_reth *reth = roce_packet_eth(packet);
	struct soft_atomic atomic = {.operation = SOFT_STORE};
	enum outcome outcome;

	if (packet->payload_len != sizeof(uint64_t) || reth->length != RTE_BE32(sizeof(uint64_t)))
		return INVALID_REQUEST;
	outcome = find_word(qp, reply, RTE_RDMA_ACCESS_REMOTE_WRITE, &atomic.word);
	if (outcome != EXECUTED)
		return outcome;
	memcpy(&atomic.operand, roce_packet_payload(packet), sizeof(atomic.operand));
	return soft_atomic_execute(&atomic, qp->guarded) ? EXECUTED : ACCESS_VIOLATION;
}

static enum outcome
execute_flush(struct soft_qp *qp, const struct roce_packet *packet, const struct soft_reply *reply)
{
	const struct roce_reth *reth = roce_packet_eth(packet);
	const struct soft_key *key =
		SOFT_TABLE_GET(&qp->engine->dev->keys, reply->rkey, struct soft_key);
	uint32_t feth = roce_load32((const uint8_t *)reth - ROCE_WORD_LEN);
	uint32_t level = feth >> ROCE_FETH_LEVEL_SHIFT & 3;
	uint32_t access = (feth & RTE_RDMA_FLUSH_GLOBAL ? RTE_RDMA_ACCESS_FLUSH_GLOBAL : 0) |
			  (feth & RTE_RDMA_FLUSH_PERSISTENT ? RTE_RDMA_ACCESS_FLUSH_PERSISTENT : 0);
	uint64_t va = reply->va, length = rte_be_to_cpu_32(reth->length);
	uint8_t *at;

	if (access == 0 || level > RTE_RDMA_FLUSH_MR)
		return INVALID_REQUEST;
	if (key == NULL)
		return ACCESS_VIOLATION;
	if (level == RTE_RDMA_FLUSH_MR) {
		va = key->iova;
		length = key->length;
	}
	at = soft_key_resolve(qp, qp->pd, reply->rkey, va, length, access);
	if (at == NULL)
		return ACCESS_VIOLATION;
	rte_smp_mb();
	return !(feth & RTE_RDMA_FLUSH_PERSISTENT) || soft_memory_persist(at, length) ?
		       EXECUTED :
		       OPERATION_FAILED;
}

static __rte_noinline enum outcome
execute_question(struct soft_qp *qp, const struct roce_packet *packet)
{
	struct soft_reply reply = reply_to(qp, packet, qp->resp.psn);
	enum outcome outcome;

	if (unlikely(qp->resp.max_requests == 0))
		RTE_RDMA_LOG(ERR,
			     "%s: QP %#x refuses a READ or an atomic: its max_dest_rd_atomic is 0",
			     qp->engine->dev->base.info.name, qp->entry.id);
	if (!soft_replies_have_room(qp) ||
	    (packet->payload_len != 0 && !(packet->op.flags & ROCE_HAS_PAYLOAD)))
		return INVALID_REQUEST;
	if (packet->op.kind == ROCE_KIND_READ)
		outcome = check_read(qp, &reply);
	else if (packet->op.kind == ROCE_KIND_ATOMIC)
		outcome = execute_atomic(qp, packet, &reply);
	else if (packet->op.kind == ROCE_KIND_FLUSH)
		outcome = execute_flush(qp, packet, &reply);
	else
		outcome = execute_atomic_write(qp, packet, &reply);
	if (outcome == EXECUTED) {
		soft_reply_queue(qp, &reply);
		qp->resp.psn += soft_packets_for(qp, reply.length) - 1;
	}
	return outcome;
}

/* An XRC request names an SRQ, which lends it a protection domain and receives. */
static __rte_noinline bool
enter_xrc_domain(struct soft_qp *qp, const struct roce_packet *packet)
{
	struct soft_srq *srq =
		SOFT_TABLE_GET(&qp->engine->dev->srqs, roce_load32(packet->bth + 1) & ROCE_24_BITS,
			       struct soft_srq);

	if (srq == NULL || srq->base.attr.xrcd != qp->base.init.xrcd ||
	    (srq != qp->srq && qp->resp.receive.taken))
		return false;
	qp->srq = srq;
	qp->pd = srq->base.pd;
	return true;
}

static __rte_always_inline enum outcome
execute(struct soft_qp *qp, struct soft_rx *rx)
{
	struct soft_responder *resp = &qp->resp;
	const struct roce_packet *packet = &rx->packet;
	const struct roce_opcode op = packet->op;
	enum outcome outcome;

	if (unlikely(!continues_properly(qp, packet)) ||
	    (unlikely(qp->service == ROCE_XRC) && !enter_xrc_domain(qp, packet)))
		return INVALID_REQUEST;
	if (op.kind == ROCE_KIND_WRITE)
		outcome = execute_write(qp, packet);
	else if (op.kind == ROCE_KIND_SEND)
		outcome = execute_send(qp, rx);
	else
		outcome = execute_question(qp, packet);
	if (likely(outcome == EXECUTED)) {
		resp->psn++;
		resp->msn += (op.flags & ROCE_ENDS) != 0;
		resp->message_kind = op.flags & ROCE_ENDS ? 0 : op.kind;
	}
	return outcome;
}

static __rte_noinline void
refuse(struct soft_qp *qp, enum outcome outcome)
{
	static const struct {
		uint8_t counter, nak, receive_syndrome;
		int8_t event;
	} refusals[] = {
		[NOT_READY] = {SOFT_C_OUT_OF_BUFFER, ROCE_AETH_RNR, WQE_OK, SOFT_NO_EVENT},
		[INVALID_REQUEST] = {SOFT_C_INVALID_REQUESTS, ROCE_NAK_INVALID_REQUEST, WQE_OK,
				     RTE_RDMA_EVENT_QP_REQ_ERR},
		[ACCESS_VIOLATION] = {SOFT_C_ACCESS_ERRORS, ROCE_NAK_ACCESS, WQE_OK,
				      RTE_RDMA_EVENT_QP_ACCESS_ERR},
		[TOO_LONG] = {SOFT_C_LENGTH_ERRORS, ROCE_NAK_INVALID_REQUEST, WQE_ERR_LOCAL_LENGTH,
			      SOFT_NO_EVENT},
		[BAD_RECEIVE] = {SOFT_C_LOCAL_ERRORS, ROCE_NAK_OPERATION, WQE_ERR_LOCAL_PROTECTION,
				 SOFT_NO_EVENT},
		[OPERATION_FAILED] = {SOFT_C_LOCAL_ERRORS, ROCE_NAK_OPERATION, WQE_OK,
				      RTE_RDMA_EVENT_QP_FATAL},
	};
	struct soft_responder *resp = &qp->resp;

	soft_count(qp, refusals[outcome].counter, 1);
	if (qp->service == ROCE_UC && outcome < BAD_RECEIVE) {
		/* Nobody to tell: drop the message, and keep its receive for the next. */
		resp->psn++;
		resp->message_kind = 0;
		soft_receive_restart(qp);
		return;
	}
	if (outcome == NOT_READY) {
		soft_count(qp, SOFT_C_SENT_RNR, 1);
		soft_hold_clear(qp, &resp->requests);
		soft_timer_clear(qp, SOFT_TIMER_REQUEST_GAP);
		resp->gap = SOFT_GAP_RNR;
		soft_owe_answer(qp, ROCE_AETH_RNR | resp->rnr_timer);
		return;
	}
	if (refusals[outcome].receive_syndrome != WQE_OK)
		soft_receive_fail(qp, refusals[outcome].receive_syndrome);
	if (qp->service != ROCE_UC)
		soft_owe_answer(qp, refusals[outcome].nak);
	soft_qp_fail(qp, refusals[outcome].event);
}

static __rte_always_inline bool
take_request(struct soft_qp *qp, struct soft_rx *rx)
{
	bool asks = rx->packet.bth->psn & RTE_BE32(ROCE_BTH_ACK_REQUEST);
	enum outcome outcome;

	/* Only a fence promises it, but let an earlier READ see the old bytes where that is cheap.
	 */
	if (unlikely(qp->resp.nb_replies != 0) && rx->packet.op.kind != ROCE_KIND_READ &&
	    soft_qp_path_ready(qp)) {
		soft_replies_run(qp, soft_answer_room(qp->engine));
		if (qp->state == RTE_RDMA_QPS_ERR)
			return false;
	}
	outcome = execute(qp, rx);
	if (unlikely(outcome != EXECUTED)) {
		refuse(qp, outcome);
		return false;
	}
	if (asks && rx->packet.op.kind <= ROCE_KIND_WRITE && qp->service != ROCE_UC)
		soft_owe_answer(qp, ROCE_AETH_ACK_NO_CREDITS);
	return true;
}

static void
report_gap(struct soft_qp *qp)
{
	qp->resp.gap = SOFT_GAP_REPORTED;
	soft_owe_answer(qp, ROCE_NAK_SEQUENCE);
	soft_timer_set(qp, SOFT_TIMER_REQUEST_GAP, qp->engine->now + HOLD_NS);
}

static void
suspect_gap(struct soft_qp *qp, uint32_t packet_len)
{
	qp->resp.gap = SOFT_GAP_SEEN;
	soft_timer_set(qp, SOFT_TIMER_REQUEST_GAP, soft_reorder_deadline(qp, packet_len));
}

void
soft_responder_expire(struct soft_qp *qp)
{
	if (qp->resp.gap == SOFT_GAP_SEEN) {
		report_gap(qp);
		return;
	}
	soft_hold_clear(qp, &qp->resp.requests);
	qp->resp.gap = SOFT_GAP_NONE;
}

static bool
take_held(struct soft_qp *qp, struct soft_rx *rx)
{
	return take_request(qp, rx);
}

/* The missing packet has come: execute the held ones that follow it. */
static __rte_noinline void
close_gap(struct soft_qp *qp)
{
	struct soft_responder *resp = &qp->resp;
	bool reported = resp->gap == SOFT_GAP_REPORTED;

	/* A NAK that has not left yet would now name the wrong packet. */
	if (resp->answer != 0 || reported)
		soft_owe_answer(qp, ROCE_AETH_ACK_NO_CREDITS);
	resp->gap = SOFT_GAP_NONE;
	soft_timer_clear(qp, SOFT_TIMER_REQUEST_GAP);
	while (soft_hold_release(qp, &resp->requests, resp->psn, take_held))
		;
	if (resp->requests.count == 0)
		return;
	/* After a NAK, a mere ACK would tell the requester that we discard. */
	if (reported || resp->requests.count >= SOFT_REORDER_PACKETS)
		report_gap(qp);
	else
		suspect_gap(qp, qp->mtu);
}

static void
handle_early(struct soft_qp *qp, struct soft_rx *rx, uint32_t psn)
{
	struct soft_responder *resp = &qp->resp;
	enum soft_hold_result result;

	soft_count(qp, SOFT_C_OUT_OF_SEQUENCE, 1);
	if (resp->gap == SOFT_GAP_RNR)
		return;
	result = soft_request_is_in_reach(qp, psn) ?
			 soft_hold_add(qp->engine, &resp->requests, psn, rx) :
			 SOFT_NOT_HELD;
	qp->engine->counters[SOFT_C_HOLD_FULL] += result == SOFT_NOT_HELD;
	if (resp->gap == SOFT_GAP_REPORTED) {
		/* The newest packet again is a probe: our NAK was lost. */
		if (result == SOFT_HELD_ALREADY && resp->requests.last->psn == psn)
			report_gap(qp);
	} else if (result == SOFT_NOT_HELD || resp->requests.count >= SOFT_REORDER_PACKETS) {
		report_gap(qp);
	} else if (resp->gap == SOFT_GAP_NONE) {
		/* Too few READs are ever under way to prove a loss by their number. */
		suspect_gap(qp, rx->packet.op.kind == ROCE_KIND_READ ? 0 : qp->mtu);
	}
}

static bool
recall_atomic(const struct soft_qp *qp, struct soft_reply *reply)
{
	for (unsigned int i = 0; i < soft_atomics_kept(qp->resp.replies); i++) {
		const struct soft_atomic_result *result = &qp->resp.replies->atomics[i];

		if (result->psn == reply->psn) {
			reply->va = result->original;
			reply->atomic = true;
			return true;
		}
	}
	return false;
}

/* Answer again, and execute nothing but a READ again. */
static void
handle_duplicate(struct soft_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
	struct soft_responder *resp = &qp->resp;
	struct soft_reply reply;

	soft_count(qp, SOFT_C_DUPLICATE_REQUEST, 1);
	if (packet->op.kind <= ROCE_KIND_WRITE) {
		if (resp->answer == 0)
			soft_owe_answer(qp, ROCE_AETH_ACK_NO_CREDITS);
		return;
	}
	if (resp->replies == NULL)
		return;
	reply = reply_to(qp, packet, psn);
	reply.repeated = true;
	/* The path loses packets, whichever end they come from. */
	qp->req.loss_at = qp->engine->now;
	if (qp->service == ROCE_XRC) {
		const struct soft_srq *srq = SOFT_TABLE_GET(
			&qp->engine->dev->srqs, roce_load32(packet->bth + 1) & ROCE_24_BITS,
			struct soft_srq);

		reply.pd = srq != NULL && srq->base.attr.xrcd == qp->base.init.xrcd ? srq->base.pd :
										      NULL;
	}
	if (packet->op.kind == ROCE_KIND_ATOMIC && !recall_atomic(qp, &reply))
		return;
	if (packet->op.kind == ROCE_KIND_READ &&
	    (!(qp->access & RTE_RDMA_ACCESS_REMOTE_READ) ||
	     soft_packets_for(qp, reply.length) > resp->psn - psn))
		return;
	soft_reply_queue(qp, &reply);
}

/* UC takes up the peer's numbering, and resumes at the next message. @return Whether this starts
 * one. */
static bool
resynchronise(struct soft_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
	struct soft_responder *resp = &qp->resp;
	bool starts = packet->op.flags & ROCE_STARTS;

	if (soft_psn_before(resp->psn, psn))
		soft_count(qp, SOFT_C_MISSING_PACKETS, psn - resp->psn);
	if (psn != resp->psn)
		soft_count(qp, SOFT_C_OUT_OF_SEQUENCE, 1);
	resp->psn = psn + !starts;
	resp->message_kind = 0;
	soft_receive_restart(qp);
	return starts;
}

static __rte_noinline bool
put_in_order(struct soft_qp *qp, struct soft_rx *rx, uint32_t psn)
{
	if (qp->service == ROCE_UC)
		return resynchronise(qp, &rx->packet, psn);
	if (soft_psn_before(psn, qp->resp.psn))
		handle_duplicate(qp, &rx->packet, psn);
	else
		handle_early(qp, rx, psn);
	return false;
}

void
soft_responder_input(struct soft_qp *qp, struct soft_rx *rx)
{
	struct soft_responder *resp = &qp->resp;
	uint32_t psn = soft_rx_psn(rx, resp->psn);
	bool in_order = psn == resp->psn;

	if (unlikely(qp->service == ROCE_UC))
		in_order &= (resp->message_kind == 0) == ((rx->packet.op.flags & ROCE_STARTS) != 0);
	if (unlikely(!in_order) && !put_in_order(qp, rx, psn))
		return;
	if (take_request(qp, rx) && unlikely(resp->gap != SOFT_GAP_NONE))
		close_gap(qp);
}
