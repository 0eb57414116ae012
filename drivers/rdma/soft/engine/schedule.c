/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Doorbells and timers. The timers are a heap and not a wheel: since putting one off is lazy, a
 * busy QP touches it about once per timeout, and it gives a sleeping engine its exact deadline.
 */

#include <errno.h>
#include <stdlib.h>

#include "engine.h"

static void
put(struct soft_engine *engine, uint32_t slot, struct soft_qp *qp)
{
	engine->timers[slot] = qp;
	qp->timer_slot = slot;
}

static void
sift(struct soft_engine *engine, uint32_t slot, struct soft_qp *qp)
{
	struct soft_qp **heap = engine->timers;

	for (; slot > 1 && qp->timer_at < heap[slot / 2]->timer_at; slot /= 2)
		put(engine, slot, heap[slot / 2]);
	for (uint32_t child; (child = 2 * slot) <= engine->nb_timers; slot = child) {
		child += child < engine->nb_timers &&
			 heap[child + 1]->timer_at < heap[child]->timer_at;
		if (qp->timer_at <= heap[child]->timer_at)
			break;
		put(engine, slot, heap[child]);
	}
	put(engine, slot, qp);
}

void
soft_timer_move_up(struct soft_qp *qp, uint64_t at)
{
	struct soft_engine *engine = qp->engine;

	qp->timer_at = at;
	sift(engine, qp->timer_slot != 0 ? qp->timer_slot : ++engine->nb_timers, qp);
}

static void
leave_heap(struct soft_qp *qp)
{
	struct soft_engine *engine = qp->engine;

	if (qp->timer_slot != 0) {
		struct soft_qp *last = engine->timers[engine->nb_timers--];

		if (last != qp)
			sift(engine, qp->timer_slot, last);
	}
	qp->timer_slot = 0;
	qp->timer_at = SOFT_NEVER;
}

int
soft_timers_reserve(struct soft_engine *engine)
{
	uint32_t room = 2 * engine->nb_qps + 2;
	struct soft_qp **timers;

	if (engine->nb_qps + 1 < engine->timer_room)
		return 0;
	timers = realloc(engine->timers, room * sizeof(struct soft_qp *));
	if (timers == NULL)
		return -ENOMEM;
	engine->timers = timers;
	engine->timer_room = room;
	return 0;
}

unsigned int
soft_timers_run(struct soft_engine *engine)
{
	static void (*const expire[SOFT_NB_TIMERS])(struct soft_qp * qp) = {
		[SOFT_TIMER_RESEND] = soft_recovery_expire,
		[SOFT_TIMER_READ_GAP] = soft_recovery_reread,
		[SOFT_TIMER_REQUEST_GAP] = soft_responder_expire,
		[SOFT_TIMER_PACE] = soft_qp_schedule,
		[SOFT_TIMER_RATE] = soft_congestion_expire,
	};
	unsigned int expired = 0;

	while (soft_timers_next(engine) <= engine->now) {
		struct soft_qp *qp = engine->timers[1];

		leave_heap(qp);
		for (enum soft_timer timer = 0; timer < SOFT_NB_TIMERS; timer++) {
			if (qp->deadlines[timer] <= engine->now) {
				soft_timer_clear(qp, timer);
				expire[timer](qp);
				expired++;
			} else {
				soft_timer_set(qp, timer, qp->deadlines[timer]);
			}
		}
	}
	return expired;
}

unsigned int
soft_engine_take_doorbells(struct soft_engine *engine)
{
	struct soft_qp *latest_first = NULL;
	unsigned int count = 0;

	for (struct wqe_doorbell *doorbell = wqe_doorbell_list_take(&engine->doorbells);
	     doorbell != NULL; count++) {
		struct soft_qp *qp = container_of(doorbell, struct soft_qp, doorbell);

		doorbell = wqe_doorbell_rearm(doorbell);
		if (unlikely(qp->state == RTE_RDMA_QPS_ERR || qp->state == RTE_RDMA_QPS_SQE)) {
			soft_qp_flush(qp);
		} else if (qp->place == SOFT_QP_IDLE && latest_first != NULL) {
			TAILQ_INSERT_BEFORE(latest_first, qp, turn);
			qp->place = SOFT_QP_RUNNABLE;
			latest_first = qp;
		} else if (qp->place == SOFT_QP_IDLE) {
			soft_qp_schedule(qp);
			latest_first = qp;
		}
	}
	return count;
}

void
soft_qp_unschedule(struct soft_qp *qp)
{
	struct soft_engine *engine = qp->engine;

	if (qp->place != SOFT_QP_IDLE)
		TAILQ_REMOVE(qp->place == SOFT_QP_RUNNABLE ? &engine->runnable : &engine->parked,
			     qp, turn);
	qp->place = SOFT_QP_IDLE;
	if (qp->answering) {
		STAILQ_REMOVE(&engine->answering, qp, soft_qp, next_answering);
		qp->answering = false;
	}
	leave_heap(qp);
	for (enum soft_timer timer = 0; timer < SOFT_NB_TIMERS; timer++)
		soft_timer_clear(qp, timer);
}
