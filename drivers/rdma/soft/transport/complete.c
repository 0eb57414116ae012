/* SPDX-License-Identifier: BSD-3-Clause */

#include "complete.h"

bool
soft_cq_make_room(struct soft_engine *engine, struct soft_cq_ring *ring)
{
	bool was_overrun = ring->overrun;

	ring->known_consumed = __atomic_load_n(&ring->consumed, __ATOMIC_ACQUIRE);
	ring->overrun = ring->produced - ring->known_consumed > ring->mask;
	if (ring->overrun && !was_overrun) {
		engine->counters[SOFT_C_CQ_OVERRUNS]++;
		soft_raise(engine, &ring->cq->wqe.base.obj, RTE_RDMA_EVENT_CQ_ERR);
	}
	return !ring->overrun;
}

void
soft_cq_announce(struct soft_engine *engine)
{
	for (struct soft_cq_ring *ring = engine->written; ring != NULL; ring = ring->next_written) {
		struct soft_cq *cq = ring->cq;
		uint8_t arming = SOFT_CQ_QUIET;

		__atomic_store_n(&ring->announced, ring->produced, __ATOMIC_RELEASE);
		/* Not a load: a thread that arms and then polls must see the CQE, or be seen here.
		 */
		if (ring->has_handler)
			arming = __atomic_fetch_or(&cq->arming, 0, __ATOMIC_SEQ_CST);
		if (((arming & SOFT_CQ_ARMED) || (arming != SOFT_CQ_QUIET && ring->solicited)) &&
		    __atomic_exchange_n(&cq->arming, SOFT_CQ_QUIET, __ATOMIC_SEQ_CST) !=
			    SOFT_CQ_QUIET) {
			rte_rdma_raise_completion(&cq->wqe.base);
			engine->raised = true;
		}
		ring->solicited = false;
		ring->listed = false;
	}
	engine->written = NULL;
}
