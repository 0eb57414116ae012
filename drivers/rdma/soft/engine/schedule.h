/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SCHEDULE_H
#define SCHEDULE_H

/**
 * @file
 * How a QP gets its engine's attention. An idle QP is on no list and in no heap.
 */

#include "soft_objects.h"

/** Give the QP a turn to send. */
static inline void
soft_qp_schedule(struct soft_qp *qp)
{
	struct soft_engine *engine = qp->engine;

	if (qp->place == SOFT_QP_RUNNABLE)
		return;
	if (unlikely(qp->place == SOFT_QP_PARKED))
		TAILQ_REMOVE(&engine->parked, qp, turn);
	TAILQ_INSERT_TAIL(&engine->runnable, qp, turn);
	qp->place = SOFT_QP_RUNNABLE;
}

/** Have the QP tried again on each pass, without keeping the engine awake. */
static inline void
soft_qp_park(struct soft_qp *qp)
{
	if (qp->place != SOFT_QP_IDLE)
		return;
	TAILQ_INSERT_TAIL(&qp->engine->parked, qp, turn);
	qp->place = SOFT_QP_PARKED;
}

/** Have the QP's ACK, NAK or CNP sent after the burst, so that one covers all of it. */
static inline void
soft_qp_answer_later(struct soft_qp *qp)
{
	if (qp->answering)
		return;
	qp->answering = true;
	STAILQ_INSERT_TAIL(&qp->engine->answering, qp, next_answering);
}

void soft_timer_move_up(struct soft_qp *qp, uint64_t at);

/** Set a timer. Putting one off leaves the heap alone: the QP is looked at early, and put back. */
static inline void
soft_timer_set(struct soft_qp *qp, enum soft_timer timer, uint64_t at)
{
	qp->deadlines[timer] = at;
	if (at < qp->timer_at)
		soft_timer_move_up(qp, at);
}

static inline void
soft_timer_clear(struct soft_qp *qp, enum soft_timer timer)
{
	qp->deadlines[timer] = SOFT_NEVER;
}

static inline bool
soft_timer_is_set(const struct soft_qp *qp, enum soft_timer timer)
{
	return qp->deadlines[timer] != SOFT_NEVER;
}

static inline uint64_t
soft_timers_next(const struct soft_engine *engine)
{
	return engine->nb_timers == 0 ? SOFT_NEVER : engine->timers[1]->timer_at;
}

/** Run the timers that are due, and return how many. */
unsigned int soft_timers_run(struct soft_engine *engine);
/** Make room for one more QP in the heap. */
int soft_timers_reserve(struct soft_engine *engine);
/** Schedule the QPs whose doorbells have rung, and return how many. */
unsigned int soft_engine_take_doorbells(struct soft_engine *engine);
/** Take the QP off every list, and stop its timers. */
void soft_qp_unschedule(struct soft_qp *qp);

#endif /* SCHEDULE_H */
