/* SPDX-License-Identifier: BSD-3-Clause */

/* An engine's pass, and its three entrances: a poll, and an embedded device's input and output. */

#include <rte_ring.h>

#include "engine.h"
#include "soft_raw.h"
#include "soft_tap.h"
#include "transport/frame.h"

#define MOST_PUT_OFF 64
/* Some drivers give no more frames at once, however many wait. */
#define FULL_BURST 32

void
soft_engine_follow_link(struct soft_engine *engine, bool up)
{
	struct soft_dev *dev = engine->dev;

	if (__atomic_exchange_n(&dev->port_active, up, __ATOMIC_RELAXED) == up)
		return;
	engine->counters[SOFT_C_LINK_DOWNED] += !up;
	rte_rdma_raise_port_event(&dev->base, 1,
				  up ? RTE_RDMA_EVENT_PORT_ACTIVE : RTE_RDMA_EVENT_PORT_ERR);
	engine->raised = true;
}

static __rte_noinline void
tick(struct soft_engine *engine)
{
	struct soft_dev *dev = engine->dev;

	engine->next_tick = engine->now + SOFT_TICK_NS;
	if (dev->link.ops->tick != NULL)
		engine->maintain = dev->link.ops->tick(dev);
	soft_engine_follow_link(engine, dev->link.up);
	soft_net_tick(engine);
	soft_dev_look_for_neglect(dev);
}

static void
receive_or_drop(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n, bool crossed)
{
	uint16_t foreign = soft_engine_receive(engine, frames, n, crossed);

	if (unlikely(foreign != 0)) {
		engine->counters[SOFT_C_NOT_OURS] += foreign;
		soft_frames_drop(frames, foreign);
	}
}

static void
count_received(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n)
{
	engine->counters[SOFT_C_RX_FRAMES] += n;
	engine->counters[SOFT_C_RX_BURSTS]++;
	if (unlikely(engine->dev->tap != NULL))
		soft_tap_input(engine, frames, n);
}

static __rte_always_inline unsigned int
receive_from_link(struct soft_engine *engine)
{
	struct rte_mbuf *frames[SOFT_BURST];
	bool delays = unlikely(engine->dev->raw != NULL) && soft_raw_delays(engine);
	uint16_t n = engine->rx != NULL && !delays ? engine->rx(engine, frames, SOFT_BURST) : 0;

	if (n != 0) {
		count_received(engine, frames, n);
		receive_or_drop(engine, frames, n, false);
	}
	return n;
}

static __rte_noinline unsigned int
receive_from_ourselves(struct soft_engine *engine)
{
	struct rte_mbuf *frames[SOFT_TX_RING];
	unsigned int looped = engine->nb_looped, crossed = 0;

	memcpy(frames, engine->looped, looped * sizeof(struct rte_mbuf *));
	engine->nb_looped = 0;
	engine->counters[SOFT_C_LOOPED] += looped;
	for (unsigned int i = 0; i < looped; i += SOFT_BURST)
		receive_or_drop(engine, frames + i, RTE_MIN(looped - i, (unsigned int)SOFT_BURST),
				false);
	/* Several engines may feed this one, so it takes more than one of them can bring. */
	for (unsigned int n = SOFT_BURST;
	     engine->inbox != NULL && n == SOFT_BURST && crossed < SOFT_TX_RING; crossed += n) {
		n = rte_ring_sc_dequeue_burst(engine->inbox, (void **)frames, SOFT_BURST, NULL);
		if (n != 0)
			receive_or_drop(engine, frames, n, true);
	}
	return looped + crossed;
}

static __rte_always_inline unsigned int
run_timers(struct soft_engine *engine, bool frames_wait)
{
	if (unlikely(engine->now >= engine->next_tick))
		tick(engine);
	if (likely(soft_timers_next(engine) > engine->now))
		return 0;
	/* After a pause of our own, the ACK that a timer misses may be among the frames not read
	 * yet. */
	if (frames_wait && engine->timers_put_off++ < MOST_PUT_OFF)
		return 0;
	engine->timers_put_off = 0;
	return soft_timers_run(engine);
}

static __rte_always_inline unsigned int
pass(struct soft_engine *engine)
{
	unsigned int work = 0, received;

	if (unlikely(engine->nb_looped != 0 || engine->inbox != NULL))
		work += receive_from_ourselves(engine);
	received = receive_from_link(engine);
	work += received + run_timers(engine, received >= FULL_BURST);
	work += soft_engine_take_doorbells(engine);
	if (!TAILQ_EMPTY(&engine->runnable) || !TAILQ_EMPTY(&engine->parked))
		work += soft_engine_run_qps(engine);
	if (!STAILQ_EMPTY(&engine->answering))
		soft_engine_answer(engine);
	if (engine->nb_tx != 0 ||
	    unlikely(engine->nb_looped != 0 || engine->tap_holds || engine->outbox != NULL))
		work += soft_engine_transmit(engine);
	/* The completions of this pass are about to be seen, so their ACKs cannot wait. */
	if (unlikely(!STAILQ_EMPTY(&engine->answering)))
		work += soft_engine_drain(engine);
	return work;
}

static __rte_always_inline bool
enter(struct soft_engine *engine)
{
	if (unlikely(__atomic_load_n(&engine->control_waiting, __ATOMIC_RELAXED) != 0 ||
		     !soft_engine_try_claim(engine)))
		return false;
	if (unlikely(!engine->running)) {
		if (engine->nb_qps != 0)
			soft_dev_look_for_neglect(engine->dev);
		soft_engine_let_go(engine);
		return false;
	}
	__atomic_store_n(&engine->missed_looks, 0, __ATOMIC_RELAXED);
	engine->now = rte_rdma_dev_now(&engine->dev->base);
	return true;
}

static __rte_always_inline void
leave(struct soft_engine *engine)
{
	struct soft_dev *dev = engine->dev;
	bool maintain = engine->maintain;

	if (engine->written != NULL)
		soft_cq_announce(engine);
	if (likely(!engine->raised && !maintain)) {
		soft_engine_let_go(engine);
		return;
	}
	engine->raised = false;
	engine->maintain = false;
	soft_engine_let_go(engine);
	if (maintain) {
		/* A handler may close the device, so they run last. */
		rte_rdma_defer_events(true);
		dev->link.ops->maintain(dev);
		rte_rdma_defer_events(false);
	}
	rte_rdma_dispatch_events(&dev->base);
}

unsigned int
soft_engine_poll(void *handle)
{
	struct soft_engine *engine = handle;
	unsigned int work;

	if (!enter(engine))
		return 0;
	work = pass(engine);
	if (work != 0)
		engine->worked_at = engine->now;
	leave(engine);
	return work;
}

static __rte_noinline uint16_t
take_ours(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t first, uint16_t n)
{
	uint16_t foreign = first;

	/* There is no giving the frames back, so wait for the engine. */
	soft_engine_claim(engine);
	if (!engine->running) {
		soft_engine_let_go(engine);
		return n;
	}
	for (uint32_t at = first; at < n; at += SOFT_BURST) {
		uint16_t count = RTE_MIN(n - at, (uint32_t)SOFT_BURST);

		count_received(engine, frames + at, count);
		count = soft_engine_receive(engine, frames + at, count, false);
		memmove(frames + foreign, frames + at, count * sizeof(struct rte_mbuf *));
		foreign += count;
	}
	/* Now, since the caller may see a completion and destroy the QP before its next output. */
	soft_engine_answer(engine);
	soft_frames_seal(engine);
	leave(engine);
	return foreign;
}

uint16_t
soft_engine_input(void *handle, struct rte_mbuf **frames, uint16_t n)
{
	struct soft_engine *engine = handle;
	const struct soft_dev *dev = engine->dev;

	if (unlikely(__atomic_load_n(&dev->raw, __ATOMIC_RELAXED) != NULL) && n != 0)
		return take_ours(engine, frames, 0, n);
	for (size_t i = 0; i < n; i++)
		if (unlikely(soft_frame_may_be_ours(dev, frames[i])))
			return take_ours(engine, frames, i, n);
	return n;
}

uint16_t
soft_engine_output(void *handle, struct rte_mbuf **frames, uint16_t n)
{
	struct soft_engine *engine = handle;

	if (!enter(engine))
		return 0;
	pass(engine);
	n = RTE_MIN(n, engine->nb_offered);
	if (n != 0) {
		memcpy(frames, engine->tx, n * sizeof(struct rte_mbuf *));
		soft_engine_sent(engine, n);
	}
	leave(engine);
	return n;
}
