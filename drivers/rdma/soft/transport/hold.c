/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Packets that arrived past a gap. An engine has a fixed number of places for all its QPs.
 *
 * Checking a long packet costs as much as checking it while another is placed. So one that merely
 * lengthens a hold is checked when its turn comes, and until then sends and completes nothing.
 */

#include <errno.h>
#include <stdlib.h>

#include "transport.h"

int
soft_holds_init(struct soft_engine *engine, uint32_t count)
{
	engine->held_pool = calloc(count + 1, sizeof(struct soft_held));
	if (engine->held_pool == NULL)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		engine->held_pool[i].next = engine->free_held;
		engine->free_held = &engine->held_pool[i];
	}
	return 0;
}

static bool
has_room(const struct soft_engine *engine, const struct soft_hold *hold)
{
	return engine->free_held != NULL && hold->count < engine->dev->args->hold;
}

static struct soft_held *
insert(struct soft_engine *engine, struct soft_hold *hold, struct soft_held **link, uint32_t psn,
       struct soft_rx *rx)
{
	struct soft_held *held = engine->free_held;

	engine->free_held = held->next;
	*held = (struct soft_held){.next = *link,
				   .frame = rx->frame,
				   .psn = psn,
				   .payload_len = rx->packet.payload_len};
	*link = held;
	if (held->next == NULL)
		hold->last = held;
	hold->count++;
	/* It has been admitted, and may be freed without passing the engine's input again. */
	soft_frame_unmark(rx->frame);
	rx->frame = NULL;
	return held;
}

enum soft_hold_result
soft_hold_add(struct soft_engine *engine, struct soft_hold *hold, uint32_t psn, struct soft_rx *rx)
{
	struct soft_held **link = &hold->first;

	if (hold->count != 0 && soft_psn_before(hold->last->psn, psn))
		link = &hold->last->next;
	while (*link != NULL && soft_psn_before((*link)->psn, psn))
		link = &(*link)->next;
	if (*link != NULL && (*link)->psn == psn)
		return SOFT_HELD_ALREADY;
	if (!has_room(engine, hold))
		return SOFT_NOT_HELD;
	insert(engine, hold, link, psn, rx);
	return SOFT_HELD;
}

bool
soft_hold_unchecked(struct soft_qp *qp, struct soft_rx *rx, const struct roce_icrc_job *check)
{
	const uint8_t kind = rx->packet.op.kind;
	const bool is_request = kind <= ROCE_KIND_WRITE;
	struct soft_hold *hold = is_request ? &qp->resp.requests : &qp->req.responses;
	const bool reported = (is_request ? qp->resp.gap : qp->req.read_gap) == SOFT_GAP_REPORTED;
	uint32_t psn;

	if (hold->count == 0 || !has_room(qp->engine, hold))
		return false;
	psn = hold->last->psn + 1;
	if (soft_rx_psn(rx, psn) != psn ||
	    (is_request ? !soft_request_is_in_reach(qp, psn) :
			  kind != ROCE_KIND_READ_RESPONSE || psn == qp->req.psn_high))
		return false;
	/* The packet that makes the gap count as a loss must be a good one. */
	if (!reported && hold->count + 1 >= SOFT_REORDER_PACKETS)
		return false;
	insert(qp->engine, hold, &hold->last->next, psn, rx)->check = *check;
	return true;
}

static struct rte_mbuf *
pop(struct soft_engine *engine, struct soft_hold *hold)
{
	struct soft_held *held = hold->first;

	hold->first = held->next;
	hold->count--;
	held->next = engine->free_held;
	engine->free_held = held;
	return held->frame;
}

/* Count the first packet as deliver.c would have, or drop it. */
static void
judge_first(struct soft_qp *qp, struct soft_hold *hold, bool good)
{
	hold->first->check.l3 = NULL;
	if (unlikely(!good)) {
		qp->engine->counters[SOFT_C_ICRC_ERRORS]++;
		rte_pktmbuf_free(pop(qp->engine, hold));
		return;
	}
	soft_count(qp, SOFT_C_RCVD_PKTS, 1);
	soft_count(qp, SOFT_C_RCVD_BYTES, hold->first->payload_len);
	soft_count(qp, SOFT_C_OUT_OF_SEQUENCE, hold == &qp->resp.requests);
}

static const struct roce_icrc_job *
check_of_first(const struct soft_hold *hold)
{
	return hold->first != NULL && hold->first->check.l3 != NULL ? &hold->first->check : NULL;
}

static void
find_good_first(struct soft_qp *qp, struct soft_hold *hold)
{
	for (const struct roce_icrc_job *check; (check = check_of_first(hold)) != NULL;)
		judge_first(qp, hold, roce_icrc_check_burst(check, 1) == 0);
}

static void
drop_first(struct soft_qp *qp, struct soft_hold *hold)
{
	rte_pktmbuf_free(pop(qp->engine, hold));
	find_good_first(qp, hold);
}

bool
soft_hold_release(struct soft_qp *qp, struct soft_hold *hold, uint32_t psn,
		  bool (*take)(struct soft_qp *qp, struct soft_rx *rx))
{
	struct soft_engine *engine = qp->engine;
	/* The burst that brought the missing packet goes on afterwards. */
	const struct roce_icrc_job *burst_unchecked = engine->unchecked;
	const bool burst_is_good = engine->next_is_good;
	struct soft_rx rx;
	bool taken;

	while (hold->first != NULL && soft_psn_before(hold->first->psn, psn))
		drop_first(qp, hold);
	if (hold->first == NULL || hold->first->psn != psn)
		return false;
	rx.frame = pop(engine, hold);
	roce_parse_any(rte_pktmbuf_mtod(rx.frame, uint8_t *), rx.frame->data_len, &rx.packet);
	engine->unchecked = check_of_first(hold);
	taken = take(qp, &rx);
	rte_pktmbuf_free(rx.frame);
	if (check_of_first(hold) != NULL && engine->unchecked == NULL)
		judge_first(qp, hold, engine->next_is_good);
	find_good_first(qp, hold);
	engine->unchecked = burst_unchecked;
	engine->next_is_good = burst_is_good;
	return taken;
}

void
soft_hold_clear(struct soft_qp *qp, struct soft_hold *hold)
{
	/* A packet that is being released has failed its QP, or found it not ready. */
	if (qp->engine->unchecked == check_of_first(hold))
		qp->engine->unchecked = NULL;
	find_good_first(qp, hold);
	while (hold->first != NULL)
		drop_first(qp, hold);
}
