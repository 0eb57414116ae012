/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_CORE_TIMER_H
#define SOFT_CORE_TIMER_H

/**
 * @file
 * An engine's timers. They are a heap and not a wheel: since putting one off is lazy, a busy QP
 * touches it about once per timeout, and it gives a sleeping engine its exact deadline.
 */

#include "core/io.h"

struct soft_timer {
	uint64_t at;   /**< SOFT_NEVER while it is stopped. */
	uint32_t slot; /**< In the heap, from 1; 0 while it is stopped. */
};

struct soft_timers {
	struct soft_timer **heap;
	uint32_t count;
	uint32_t size; /**< It has room for fewer timers than this. */
};

/** Double the room. @return 0 or -ENOMEM. */
int soft_timers_grow(struct soft_timers *timers);
/** Start a timer, or bring it forward. */
void soft_timer_start(struct soft_timers *timers, struct soft_timer *timer, uint64_t at);
void soft_timer_stop(struct soft_timers *timers, struct soft_timer *timer);

static inline uint64_t
soft_timers_next(const struct soft_timers *timers)
{
	return timers->count == 0 ? SOFT_NEVER : timers->heap[1]->at;
}

#endif /* SOFT_CORE_TIMER_H */
