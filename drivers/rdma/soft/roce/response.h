/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_RESPONSE_H
#define SOFT_ROCE_RESPONSE_H

/**
 * @file
 * What the responder sends: responses in PSN order, then the one ACK or NAK that it owes.
 */

#include "roce/qp.h"

/** In a control call: set the responder's depth, and keep what it holds. */
int soft_responses_reserve(struct soft_responder *resp, uint8_t max_dest_rd_atomic);
/** Queue the response to a request that came again, unless it is about to be sent anyway. */
void soft_response_repeat(struct soft_qp *qp, const struct soft_response *response);
/** Move the responses that wait to the start of their room. */
void soft_responses_compact(struct soft_responder *resp);
/** Give the responses a turn. @return What is left of the budget. */
int soft_responses_run(struct soft_qp *qp, int budget);
/** Send the next response if it alone has been asked for again. @return Whether it was sent. */
bool soft_responses_repair(struct soft_qp *qp);
/** Send the ACK, NAK and CNP that are owed. @return false if it must be tried again. */
bool soft_acknowledge(struct soft_qp *qp);
/** The QP will hear no retry: send what is owed, and repeat the last ACK in case it was lost. */
void soft_acknowledge_for_good(struct soft_qp *qp);

/** Where the responses to new requests go; the peer may have them under way up to `limit`. */
static __rte_always_inline struct soft_response *
soft_responses_room(struct soft_responder *resp, struct soft_response **limit)
{
	const uint32_t most = RTE_MAX(resp->nb_responses, resp->depth + resp->nb_repeated);

	if (unlikely(resp->room == NULL))
		return *limit = NULL;
	if (unlikely(resp->responses + most > resp->room + 2 * (size_t)resp->capacity))
		soft_responses_compact(resp);
	*limit = resp->responses + most;
	return resp->responses + resp->nb_responses;
}

static inline void
soft_responses_clear(struct soft_responder *resp)
{
	resp->responses = resp->room;
	resp->nb_responses = resp->nb_repeated = 0;
}

/** Have this ACK or NAK sent after the batch. */
static inline void
soft_owe_ack(struct soft_qp *qp, uint8_t syndrome)
{
	qp->resp.ack = syndrome;
	soft_qp_ack_later(qp);
}

#endif /* SOFT_ROCE_RESPONSE_H */
