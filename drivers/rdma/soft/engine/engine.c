/* SPDX-License-Identifier: BSD-3-Clause */

/* An engine outside its passes: creation, claims by control calls, and sleep. */

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_malloc.h>
#include <rte_pause.h>
#include <rte_ring.h>

#include "engine.h"
#include "transport/complete.h"

#define CROSSING_RING 4096
#define MOST_HELD 1024u
#define SPINS_BEFORE_YIELD 256

/* Without a descriptor to sleep on, nap for a part of the time that has been idle. */
#define SHORTEST_NAP_NS 10000
#define LONGEST_NAP_NS 4000000
/* How soon to try again what a full link, an empty pool, or another engine holds up. */
#define BLOCKED_RETRY_NS 50000
#define PARKED_RETRY_NS 1000000

static struct rte_ring *
make_ring(const struct soft_dev *dev)
{
	struct rte_ring *ring =
		rte_zmalloc_socket("rdma_soft ring", rte_ring_get_memsize(CROSSING_RING),
				   RTE_CACHE_LINE_SIZE, dev->link.numa_node);

	if (ring != NULL)
		rte_ring_init(ring, "rdma_soft", CROSSING_RING, RING_F_SC_DEQ);
	return ring;
}

static void
free_ring(struct rte_ring *ring)
{
	struct rte_mbuf *frame;

	while (ring != NULL && rte_ring_sc_dequeue(ring, (void **)&frame) == 0)
		soft_frames_drop(&frame, 1);
	rte_free(ring);
}

struct soft_engine *
soft_engine_create(struct soft_dev *dev, uint16_t index)
{
	const struct soft_link *link = &dev->link;
	struct soft_engine *engine = rte_zmalloc_socket("rdma_soft engine", sizeof(*engine),
							RTE_CACHE_LINE_SIZE, link->numa_node);
	struct rte_mbuf fresh = {.data_off = RTE_PKTMBUF_HEADROOM,
				 .refcnt = 1,
				 .nb_segs = 1,
				 .port = RTE_MBUF_PORT_INVALID};
	bool embedded = link->ops->rx == NULL;
	bool needs_outbox = index == 0 && !embedded && link->nb_queues < dev->nb_engines;

	if (engine == NULL)
		return NULL;
	engine->base.fp =
		(struct rte_rdma_engine_fp){soft_engine_poll, embedded ? soft_engine_input : NULL,
					    embedded ? soft_engine_output : NULL, engine};
	engine->dev = dev;
	engine->index = index;
	engine->rx = index < link->nb_queues ? link->ops->rx : NULL;
	engine->doorbells.wake_fd = -1;
	engine->next_tick = SOFT_NEVER;
	/* Only sending empties a stash, so together they must leave the link most of the pool. */
	engine->stash_room =
		RTE_MIN(dev->pool->size / (4 * dev->nb_engines) + 1, (uint32_t)SOFT_MBUF_STASH);
	memcpy(&engine->mbuf_rearm, &fresh.rearm_data, sizeof(engine->mbuf_rearm));
	TAILQ_INIT(&engine->runnable);
	TAILQ_INIT(&engine->parked);
	STAILQ_INIT(&engine->answering);
	engine->ah_paths = rte_zmalloc_socket(
		"rdma_soft paths", SOFT_AH_PATHS * sizeof(struct soft_ah_path), 0, link->numa_node);
	engine->inbox = dev->nb_engines > 1 ? make_ring(dev) : NULL;
	engine->outbox = needs_outbox ? make_ring(dev) : NULL;
	if (engine->ah_paths == NULL || (dev->nb_engines > 1 && engine->inbox == NULL) ||
	    (needs_outbox && engine->outbox == NULL) ||
	    soft_holds_init(engine, RTE_MIN(dev->pool->size / 4 / dev->nb_engines, MOST_HELD)) !=
		    0) {
		soft_engine_free(engine);
		return NULL;
	}
	return engine;
}

void
soft_engine_free(struct soft_engine *engine)
{
	if (engine == NULL)
		return;
	rte_pktmbuf_free_bulk(engine->tx, engine->nb_tx);
	soft_frames_drop(engine->looped, engine->nb_looped);
	if (engine->nb_stashed != 0)
		rte_mempool_put_bulk(engine->dev->pool, (void **)engine->stash, engine->nb_stashed);
	free_ring(engine->inbox);
	free_ring(engine->outbox);
	if (engine->doorbells.wake_fd >= 0)
		close(engine->doorbells.wake_fd);
	rte_free(engine->ah_paths);
	free(engine->held_pool);
	free(engine->timers);
	rte_free(engine);
}

void
soft_engine_claim(struct soft_engine *engine)
{
	if (!soft_engine_try_claim(engine)) {
		__atomic_add_fetch(&engine->control_waiting, 1, __ATOMIC_RELAXED);
		for (unsigned int spins = 0; !soft_engine_try_claim(engine); spins++) {
			/* The owner may share our core. */
			if (spins < SPINS_BEFORE_YIELD)
				rte_pause();
			else
				sched_yield();
		}
		__atomic_sub_fetch(&engine->control_waiting, 1, __ATOMIC_RELAXED);
	}
	engine->now = rte_rdma_dev_now(&engine->dev->base);
}

/* When the engine next needs a pass, whatever the link brings. It is claimed. */
static uint64_t
deadline_of(const struct soft_engine *engine)
{
	uint64_t at = RTE_MIN(soft_timers_next(engine), engine->next_tick);
	bool embedded = engine->dev->link.ops->tx == NULL;
	bool wants_to_send = engine->nb_tx != 0 || !STAILQ_EMPTY(&engine->answering) ||
			     !TAILQ_EMPTY(&engine->runnable) ||
			     (engine->outbox != NULL && !rte_ring_empty(engine->outbox));
	bool blocked = engine->tx_stalled_since != 0 ||
		       (engine->nb_tx == 0 && engine->nb_stashed == 0 && engine->starved);

	if (!engine->running)
		return SOFT_NEVER;
	if (engine->nb_looped != 0 ||
	    __atomic_load_n(&engine->doorbells.rung, __ATOMIC_SEQ_CST) != NULL ||
	    (engine->inbox != NULL && !rte_ring_empty(engine->inbox)) ||
	    (wants_to_send && (!blocked || (embedded && engine->nb_tx != 0))))
		return engine->now;
	if (wants_to_send || engine->tap_holds)
		return RTE_MIN(at, engine->now + (engine->tap_holds ? SOFT_REORDER_NS / 4 :
								      BLOCKED_RETRY_NS));
	return TAILQ_EMPTY(&engine->parked) ? at : RTE_MIN(at, engine->now + PARKED_RETRY_NS);
}

void
soft_engine_release(struct soft_engine *engine)
{
	bool has_work;

	if (engine->written != NULL)
		soft_cq_announce(engine);
	has_work = __atomic_load_n(&engine->doorbells.asleep, __ATOMIC_RELAXED) &&
		   deadline_of(engine) < engine->asleep_until;
	soft_engine_let_go(engine);
	if (has_work)
		wqe_doorbell_list_wake(&engine->doorbells);
}

void
soft_dev_claim(struct soft_dev *dev)
{
	for (uint16_t i = 0; i < dev->nb_engines; i++)
		soft_engine_claim(soft_engine_at(dev, i));
}

void
soft_dev_release(struct soft_dev *dev)
{
	for (uint16_t i = 0; i < dev->nb_engines; i++)
		soft_engine_release(soft_engine_at(dev, i));
}

uint64_t
soft_op_engine_deadline(struct rte_rdma_engine *handle)
{
	struct soft_engine *engine = (struct soft_engine *)handle;
	uint64_t at;

	soft_engine_claim(engine);
	at = deadline_of(engine);
	soft_engine_let_go(engine);
	return at;
}

/* With the engine claimed: for how long to sleep, and on which of the link's descriptors, if any.
 */
static uint64_t
prepare_sleep(struct soft_engine *engine, uint64_t timeout_ns, int *link_fd)
{
	const struct soft_link_ops *ops = engine->dev->link.ops;
	uint64_t at, nap;

	/* Said before the last look for work: a poster then either is seen or sees us. */
	__atomic_store_n(&engine->doorbells.asleep, true, __ATOMIC_SEQ_CST);
	at = __atomic_exchange_n(&engine->woken, false, __ATOMIC_SEQ_CST) ? 0 : deadline_of(engine);
	timeout_ns = at <= engine->now ? 0 : RTE_MIN(timeout_ns, at - engine->now);
	*link_fd = -ENOTSUP;
	if (timeout_ns == 0 || engine->rx == NULL || !engine->running)
		return timeout_ns;
	if (ops->sleep_begin != NULL)
		*link_fd = ops->sleep_begin(engine);
	if (*link_fd >= 0 || *link_fd == -EAGAIN)
		return *link_fd >= 0 ? timeout_ns : 0;
	nap = RTE_MAX((engine->now - engine->worked_at) / 4, (uint64_t)SHORTEST_NAP_NS);
	nap = RTE_MIN(nap, (uint64_t)LONGEST_NAP_NS);
	return RTE_MIN(timeout_ns, nap);
}

int
soft_op_engine_wait(struct rte_rdma_engine *handle, uint64_t timeout_ns)
{
	const uint64_t second = 1000000000;
	struct soft_engine *engine = (struct soft_engine *)handle;
	const struct soft_link_ops *ops = engine->dev->link.ops;
	struct pollfd fds[2] = {{.events = POLLIN}, {.events = POLLIN}};
	eventfd_t wakes;

	/* Made here, so that a simulation's thousand devices need no descriptors. */
	if (engine->doorbells.wake_fd < 0)
		engine->doorbells.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (engine->doorbells.wake_fd < 0)
		return -errno;
	fds[0].fd = engine->doorbells.wake_fd;
	soft_engine_claim(engine);
	timeout_ns = prepare_sleep(engine, RTE_MIN(timeout_ns, (uint64_t)INT64_MAX), &fds[1].fd);
	engine->asleep_until = engine->now + timeout_ns;
	soft_engine_let_go(engine);

	if (timeout_ns != 0)
		ppoll(fds, RTE_DIM(fds),
		      &(struct timespec){(time_t)(timeout_ns / second),
					 (long)(timeout_ns % second)},
		      NULL);
	__atomic_store_n(&engine->doorbells.asleep, false, __ATOMIC_SEQ_CST);
	if (fds[0].revents != 0) {
		eventfd_read(fds[0].fd, &wakes);
		__atomic_store_n(&engine->woken, false, __ATOMIC_SEQ_CST);
	}
	if (fds[1].fd >= 0 && ops->sleep_end != NULL) {
		soft_engine_claim(engine);
		ops->sleep_end(engine);
		soft_engine_let_go(engine);
	}
	return 0;
}

void
soft_op_engine_wake(struct rte_rdma_engine *handle)
{
	struct soft_engine *engine = (struct soft_engine *)handle;

	__atomic_store_n(&engine->woken, true, __ATOMIC_SEQ_CST);
	wqe_doorbell_list_wake(&engine->doorbells);
}
