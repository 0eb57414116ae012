/* SPDX-License-Identifier: BSD-3-Clause */

/* Whose turn it is to send, and the way from a queued frame to the link. */

#include <rte_ring.h>

#include "engine.h"
#include "soft_raw.h"
#include "soft_tap.h"
#include "transport/frame.h"

/* A link that takes nothing for this long is treated as one that loses frames, so that QPs time
 * out. */
#define STALL_NS 1000000000

bool
soft_engine_restock(struct soft_engine *engine)
{
	unsigned int n = RTE_MIN(engine->stash_room, (uint16_t)SOFT_BURST);

	while (n != 0 && rte_mempool_get_bulk(engine->dev->pool, (void **)engine->stash, n) != 0)
		n /= 2;
	for (unsigned int i = 1; i <= RTE_MIN(n, (unsigned int)SOFT_PREFETCH_AHEAD); i++)
		soft_frame_prefetch(engine->stash[n - i], true);
	engine->nb_stashed = n;
	engine->starved = n == 0;
	engine->counters[SOFT_C_NO_MBUF] += engine->starved;
	return n != 0;
}

void
soft_engine_send(struct soft_engine *engine, struct rte_mbuf *frame)
{
	if (likely(engine->nb_control < SOFT_TX_CONTROL &&
		   engine->nb_tx < SOFT_TX_CONTROL + SOFT_TX_ANSWERS)) {
		engine->nb_control++;
		engine->tx[engine->nb_tx++] = frame;
		return;
	}
	engine->counters[SOFT_C_CONTROL_DROPS]++;
	rte_pktmbuf_free(frame);
}

static unsigned int
hand_over(struct soft_engine *to, struct rte_ring *ring, struct rte_mbuf **frames, uint16_t n)
{
	unsigned int taken = rte_ring_mp_enqueue_burst(ring, (void **)frames, n, NULL);

	/* The ring's tail must be visible before we ask whether its reader sleeps. */
	rte_smp_mb();
	wqe_doorbell_list_wake(&to->doorbells);
	return taken;
}

void
soft_engine_cross(struct soft_engine *engine, struct soft_engine *to, struct rte_mbuf **frames,
		  uint16_t n)
{
	unsigned int taken = hand_over(to, to->inbox, frames, n);

	engine->counters[SOFT_C_CROSSED] += taken;
	engine->counters[SOFT_C_CROSS_DROPS] += n - taken;
	soft_frames_drop(frames + taken, n - taken);
}

void
soft_engine_answer(struct soft_engine *engine)
{
	while (!STAILQ_EMPTY(&engine->answering) && soft_answer_room(engine) != 0) {
		struct soft_qp *qp = STAILQ_FIRST(&engine->answering);

		if (unlikely(!soft_answer(qp)))
			break;
		STAILQ_REMOVE_HEAD(&engine->answering, next_answering);
		qp->answering = false;
	}
}

static __rte_always_inline unsigned int
run_connected(struct soft_qp *qp, unsigned int budget)
{
	const struct soft_responder *resp = &qp->resp;
	unsigned int sent = 0;

	if (unlikely(!soft_qp_path_ready(qp))) {
		soft_qp_park(qp);
		return 0;
	}
	/* As with the requester's, a repair ends the turn and so leaves at once. */
	if (resp->nb_replies != 0 && unlikely(soft_replies_repair(qp)))
		return budget;
	if (resp->nb_replies != 0)
		sent = soft_replies_run(qp, budget / 2);
	else if (resp->answer != 0)
		soft_qp_answer_later(qp);
	if (likely(qp->state == RTE_RDMA_QPS_RTS || qp->state == RTE_RDMA_QPS_SQD))
		sent += soft_requester_run(qp, budget - sent);
	if (resp->nb_replies != 0)
		sent += soft_replies_run(qp, budget - sent);
	return sent;
}

unsigned int
soft_engine_run_qps(struct soft_engine *engine)
{
	unsigned int left = SOFT_BUDGET;

	/* The frames of the last turn come first; later ones do not, or a flood's answers would. */
	if (unlikely(engine->nb_ahead != 0))
		return 0;
	while (unlikely(!TAILQ_EMPTY(&engine->parked)))
		soft_qp_schedule(TAILQ_FIRST(&engine->parked));
	while (left != 0 && !TAILQ_EMPTY(&engine->runnable)) {
		struct soft_qp *qp = TAILQ_FIRST(&engine->runnable);
		uint64_t starved = engine->counters[SOFT_C_NO_MBUF];

		TAILQ_REMOVE(&engine->runnable, qp, turn);
		qp->place = SOFT_QP_IDLE;
		if (likely(qp->service != ROCE_UD))
			left -= run_connected(qp, left);
		else if (qp->type == RTE_RDMA_QPT_RAW_PACKET)
			left -= soft_raw_run(qp, left);
		else
			left -= soft_datagram_run(qp, left);
		if (left == 0 || unlikely(engine->counters[SOFT_C_NO_MBUF] != starved)) {
			soft_qp_schedule(qp);
			break;
		}
	}
	return SOFT_BUDGET - left;
}

static __rte_always_inline void
dequeue(struct soft_engine *engine, uint16_t n)
{
	engine->nb_tx -= n;
	engine->nb_offered -= n;
	engine->nb_ahead -= RTE_MIN(n, engine->nb_ahead);
	if (likely(engine->nb_tx == 0))
		engine->nb_control = 0;
	else
		memmove(engine->tx, engine->tx + n, engine->nb_tx * sizeof(struct rte_mbuf *));
}

void
soft_engine_sent(struct soft_engine *engine, uint16_t n)
{
	engine->counters[SOFT_C_TX_FRAMES] += n;
	engine->counters[SOFT_C_TX_BURSTS]++;
	dequeue(engine, n);
}

static __rte_noinline void
handle_stall(struct soft_engine *engine)
{
	if (engine->tx_stalled_since == 0)
		engine->tx_stalled_since = engine->now;
	if (engine->now - engine->tx_stalled_since < STALL_NS)
		return;
	/* One at a time, since the port may object to this frame alone. */
	rte_pktmbuf_free(engine->tx[0]);
	engine->counters[SOFT_C_TX_STALLED]++;
	dequeue(engine, 1);
}

static __rte_noinline void
finish_rare(struct soft_engine *engine)
{
	uint16_t fresh = engine->nb_tx - engine->nb_offered;

	if (engine->dev->tap != NULL && engine->nb_tx + fresh + SOFT_TAP_SLACK <= SOFT_TX_RING)
		engine->nb_tx = engine->nb_offered +
				soft_tap_output(engine, engine->tx + engine->nb_offered, fresh);
	/* The other engines get a turn's worth even if this one has used all the room. */
	if (engine->outbox != NULL && engine->nb_ahead == 0)
		engine->nb_tx += rte_ring_sc_dequeue_burst(
			engine->outbox, (void **)engine->tx + engine->nb_tx,
			RTE_MAX(soft_answer_room(engine), (unsigned int)SOFT_BUDGET), NULL);
}

unsigned int
soft_engine_transmit(struct soft_engine *engine)
{
	struct soft_dev *dev = engine->dev;
	uint16_t taken;

	soft_frames_seal(engine);
	if (unlikely(dev->tap != NULL || engine->outbox != NULL))
		finish_rare(engine);
	engine->nb_offered = engine->nb_tx;
	if (likely(engine->nb_ahead == 0)) {
		engine->nb_ahead = engine->nb_tx;
		engine->nb_control = 0;
	}
	if (unlikely(engine->nb_tx == 0 || dev->link.ops->tx == NULL))
		return 0;
	if (likely(engine->rx != NULL))
		taken = dev->link.ops->tx(engine, engine->tx, engine->nb_tx);
	else
		taken = hand_over(soft_engine_at(dev, 0), soft_engine_at(dev, 0)->outbox,
				  engine->tx, engine->nb_tx);
	if (unlikely(taken == 0)) {
		handle_stall(engine);
		return 0;
	}
	engine->tx_stalled_since = 0;
	soft_engine_sent(engine, taken);
	return taken;
}

unsigned int
soft_engine_drain(struct soft_engine *engine)
{
	unsigned int total = 0, taken;

	do {
		soft_engine_answer(engine);
		taken = soft_engine_transmit(engine);
		total += taken;
	} while (taken != 0 &&
		 (engine->nb_tx != 0 || !STAILQ_EMPTY(&engine->answering) || engine->tap_holds));
	return total;
}

void
soft_qp_take_leave(struct soft_qp *qp)
{
	if (!qp->engine->running || (!qp->resp.acknowledged && qp->resp.answer == 0))
		return;
	soft_answer_for_good(qp);
	soft_engine_drain(qp->engine);
}
