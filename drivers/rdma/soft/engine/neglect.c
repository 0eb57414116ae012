/* SPDX-License-Identifier: BSD-3-Clause */

#include "engine/neglect.h"

/* Looks are counted, not time, so that a pause of the whole process is only one. */
#define LOOKS_BEFORE_WARNING 4

static bool
needs_a_pass(const struct soft_engine *engine)
{
	const struct soft_transport *transport = &engine->transport;

	if (!__atomic_load_n(&engine->running, __ATOMIC_RELAXED))
		return engine == engine->first;
	if (__atomic_load_n(&transport->doorbells.asleep, __ATOMIC_RELAXED))
		return false;
	return engine == engine->first || engine->has_queue ||
	       __atomic_load_n(&transport->doorbells.rung, __ATOMIC_RELAXED) != NULL ||
	       !rte_ring_empty(transport->inbox);
}

static void
warn(const struct soft_engine *engine)
{
	if (!__atomic_load_n(&engine->running, __ATOMIC_RELAXED))
		RTE_RDMA_LOG(WARNING,
			     "%s was never started, so nothing is sent or received: call "
			     "rte_rdma_dev_start()",
			     engine->dev->info.name);
	else
		RTE_RDMA_LOG(WARNING, "%s: nobody polls engine %u, so its work stands still: %s",
			     engine->dev->info.name, engine->transport.io.queue,
			     engine->link->ops->tx == NULL ?
				     "call rte_rdma_engine_output()" :
				     "call rte_rdma_engine_poll(), or run its service");
}

void
soft_look_for_neglect(struct soft_engine *first)
{
	const uint64_t now = rte_rdma_dev_now(first->dev);
	uint64_t due = __atomic_load_n(&first->next_look, __ATOMIC_RELAXED);

	if (now < due || !__atomic_compare_exchange_n(&first->next_look, &due, now + SOFT_TICK_NS,
						      false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		return;
	for (uint16_t i = 0; i < first->dev->info.nb_engines; i++) {
		struct soft_engine *engine = (struct soft_engine *)first->dev->engines[i];

		if (needs_a_pass(engine) &&
		    __atomic_load_n(&engine->missed_looks, __ATOMIC_RELAXED) <
			    LOOKS_BEFORE_WARNING &&
		    __atomic_add_fetch(&engine->missed_looks, 1, __ATOMIC_RELAXED) ==
			    LOOKS_BEFORE_WARNING)
			warn(engine);
	}
}
