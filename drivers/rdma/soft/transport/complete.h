/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef COMPLETE_H
#define COMPLETE_H

/**
 * @file
 * Writing completions.
 */

#include <wqe_poll.h>

#include "soft_objects.h"

/** Look again at what the poller has taken, and report an overrun if the ring is still full. */
bool soft_cq_make_room(struct soft_engine *engine, struct soft_cq_ring *ring);
/** At the end of a pass: show its completions, and raise the notifications that were asked for. */
void soft_cq_announce(struct soft_engine *engine);

/** The next entry, cleared but for its owner bit; NULL after an overrun. */
static __rte_always_inline struct soft_cqe *
soft_cqe_begin(struct soft_qp *qp, struct soft_cq_ring *ring)
{
	struct soft_cqe *entry;

	if (unlikely(ring->produced - ring->known_consumed > ring->mask) &&
	    !soft_cq_make_room(qp->engine, ring))
		return NULL;
	entry = &ring->entries[ring->produced & ring->mask];
	memset(entry, 0, offsetof(struct soft_cqe, cqe.reserved));
	entry->cqe.vlan_my_qpn = rte_cpu_to_be_32(qp->entry.id);
	return entry;
}

/** Entries that are free before the ring's end; it asks the poller only if fewer than `wanted`. */
static __rte_always_inline uint32_t
soft_cq_room(struct soft_cq_ring *ring, uint32_t wanted)
{
	const uint32_t size = ring->mask + 1;

	if (unlikely(size - (ring->produced - ring->known_consumed) < wanted) && !ring->overrun)
		ring->known_consumed = __atomic_load_n(&ring->consumed, __ATOMIC_ACQUIRE);
	return RTE_MIN(size - (ring->produced - ring->known_consumed),
		       size - (ring->produced & ring->mask));
}

/** Account for `n` completions that have been published. */
static __rte_always_inline void
soft_cq_note(struct soft_engine *engine, struct soft_cq_ring *ring, uint32_t n, bool solicited)
{
	__atomic_store_n(&ring->total, ring->total + n, __ATOMIC_RELEASE);
	ring->solicited |= solicited;
	if (!ring->listed) {
		ring->listed = true;
		ring->next_written = engine->written;
		engine->written = ring;
	}
}

static __rte_always_inline void
soft_cqe_publish(struct soft_engine *engine, struct soft_cq_ring *ring, struct soft_cqe *entry,
		 uint8_t opcode, bool solicited)
{
	if (unlikely(ring->count_only)) {
		if (entry->tail != NULL)
			wqe_release_through(entry->tail, &entry->cqe);
	} else {
		/* The poller reads the rest of the entry once it sees this byte. */
		__atomic_store_n(&entry->cqe.owner_sr_opcode,
				 opcode | wqe_cqe_owner(ring->produced, ring->mask),
				 __ATOMIC_RELEASE);
		ring->produced++;
	}
	soft_cq_note(engine, ring, 1, solicited);
}

/** Complete send WQE `index`, whose opcode and length matter only on success. @return false after
 * an overrun. */
static __rte_always_inline bool
soft_complete_send(struct soft_qp *qp, uint32_t index, uint8_t opcode, uint32_t length,
		   uint8_t syndrome)
{
	struct soft_cqe *entry = soft_cqe_begin(qp, qp->send_ring);

	if (unlikely(entry == NULL))
		return false;
	entry->wr_id = qp->sq.wr_ids[index & qp->sq.mask];
	entry->tail = &qp->sq.tail;
	entry->cqe.wqe_index = rte_cpu_to_be_16(index);
	entry->cqe.byte_cnt = rte_cpu_to_be_32(length);
	entry->cqe.syndrome = syndrome;
	soft_cqe_publish(qp->engine, qp->send_ring, entry,
			 WQE_CQE_IS_SEND | (syndrome == WQE_OK ? opcode : WQE_CQE_ERROR),
			 syndrome != WQE_OK);
	return true;
}

#endif /* COMPLETE_H */
