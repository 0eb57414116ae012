/* SPDX-License-Identifier: BSD-3-Clause */

/* Packets that arrived past a gap. An engine has a fixed number of places for all its QPs. */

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

enum soft_hold_result
soft_hold_add(struct soft_engine *engine, struct soft_hold *hold, uint32_t psn, struct soft_rx *rx)
{
	struct soft_held **link = &hold->first;
	struct soft_held *held = engine->free_held;

	if (hold->count != 0 && soft_psn_before(hold->last->psn, psn))
		link = &hold->last->next;
	while (*link != NULL && soft_psn_before((*link)->psn, psn))
		link = &(*link)->next;
	if (*link != NULL && (*link)->psn == psn)
		return SOFT_HELD_ALREADY;
	if (held == NULL || hold->count >= engine->dev->args->hold) {
		engine->counters[SOFT_C_HOLD_FULL]++;
		return SOFT_NOT_HELD;
	}
	engine->free_held = held->next;
	*held = (struct soft_held){*link, rx->frame, psn};
	*link = held;
	if (held->next == NULL)
		hold->last = held;
	hold->count++;
	/* It has been admitted, and may be freed without passing the engine's input again. */
	soft_frame_unmark(rx->frame);
	rx->frame = NULL;
	return SOFT_HELD;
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

bool
soft_hold_take(struct soft_engine *engine, struct soft_hold *hold, uint32_t psn, struct soft_rx *rx)
{
	while (hold->first != NULL && soft_psn_before(hold->first->psn, psn))
		rte_pktmbuf_free(pop(engine, hold));
	if (hold->first == NULL || hold->first->psn != psn)
		return false;
	rx->frame = pop(engine, hold);
	roce_parse_any(rte_pktmbuf_mtod(rx->frame, uint8_t *), rx->frame->data_len, &rx->packet);
	return true;
}

void
soft_hold_clear(struct soft_engine *engine, struct soft_hold *hold)
{
	while (hold->first != NULL)
		rte_pktmbuf_free(pop(engine, hold));
}
