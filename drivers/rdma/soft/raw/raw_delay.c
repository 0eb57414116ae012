/* SPDX-License-Identifier: BSD-3-Clause */

/* Leaving frames in the link while a QP with RTE_RDMA_QP_DELAY_DROP may have no room for them. */

#include <rte_ring.h>

#include "raw.h"

/* Other QPs of the device wait as well, and must not run out of their usual retries. */
#define LONGEST_DELAY_NS UINT64_C(250000000)

static uint32_t
tail_of(const struct soft_qp *qp)
{
	return __atomic_load_n(&qp->rq.tail, __ATOMIC_ACQUIRE);
}

/* Each engine may have a burst on its way to the QP, and all but its own another in a ring. */
static bool
is_crowded(const struct soft_qp *qp)
{
	uint32_t waiting = qp->resp.taken - tail_of(qp);

	return waiting != 0 &&
	       waiting + SOFT_BURST * (2u * qp->engine->dev->nb_engines - 1) > qp->rq.depth;
}

void
raw_delay_note(struct soft_qp *qp)
{
	struct raw_delay *delay = &qp->engine->dev->raw->delays[qp->engine->index];

	if (likely(!is_crowded(qp)) || delay->nb_crowded == RTE_DIM(delay->crowded))
		return;
	for (uint32_t i = 0; i < delay->nb_crowded; i++)
		if (delay->crowded[i].qpn == qp->entry.id)
			return;
	delay->crowded[delay->nb_crowded++] =
		(struct raw_crowded){qp->engine->now + LONGEST_DELAY_NS, qp->entry.id, tail_of(qp)};
	__atomic_store_n(&delay->waits, true, __ATOMIC_RELAXED);
}

/* A QP that was given up on is waited for again once it is being polled. */
static bool
is_awaited(struct raw_crowded *crowded, const struct soft_qp *qp)
{
	uint64_t now = qp->engine->now;

	if (now < crowded->until)
		crowded->tail = tail_of(qp);
	else if (tail_of(qp) - crowded->tail >= SOFT_BURST)
		crowded->until = now + LONGEST_DELAY_NS;
	return now < crowded->until;
}

static void
review_crowded(struct raw_delay *delay, const struct soft_engine *engine)
{
	bool waits = false;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < delay->nb_crowded; i++) {
		const struct soft_qp *qp =
			SOFT_TABLE_GET(&engine->dev->qps, delay->crowded[i].qpn, struct soft_qp);

		if (qp == NULL || qp->engine != engine || !is_crowded(qp))
			continue;
		waits |= is_awaited(&delay->crowded[i], qp);
		delay->crowded[kept++] = delay->crowded[i];
	}
	delay->nb_crowded = kept;
	if (waits != delay->waits)
		__atomic_store_n(&delay->waits, waits, __ATOMIC_RELAXED);
}

static bool
is_behind(const struct soft_engine *engine)
{
	const struct raw_delay *delay = &engine->dev->raw->delays[engine->index];

	return __atomic_load_n(&delay->waits, __ATOMIC_RELAXED) ||
	       (engine->inbox != NULL && rte_ring_count(engine->inbox) >= SOFT_BURST);
}

bool
soft_raw_delays(struct soft_engine *engine)
{
	const struct soft_dev *dev = engine->dev;
	struct raw_delay *delay = &dev->raw->delays[engine->index];
	bool behind = false;

	if (!dev->raw->has_delays)
		return false;
	review_crowded(delay, engine);
	for (uint16_t i = 0; i < dev->nb_engines && !behind; i++)
		behind = is_behind(soft_engine_at(dev, i));
	if (!behind)
		delay->until = 0;
	else if (delay->until == 0)
		delay->until = engine->now + LONGEST_DELAY_NS;
	return engine->now < delay->until;
}
