/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues, from the side of the poller and of control calls. */

#include <errno.h>
#include <sched.h>

#include <wqe_poll.h>

#include "verbs.h"

#define EMPTY_POLLS_PER_LOOK 16

static void
lock(struct soft_cq *cq)
{
	while (unlikely(__atomic_exchange_n(&cq->reading, true, __ATOMIC_ACQUIRE)))
		sched_yield();
}

static void
unlock(struct soft_cq *cq)
{
	__atomic_store_n(&cq->reading, false, __ATOMIC_RELEASE);
}

static __rte_always_inline const struct soft_cqe *
entry_if_ready(const struct soft_cq_ring *ring, uint32_t index)
{
	const struct soft_cqe *entry = &ring->entries[index & ring->mask];

	return wqe_cqe_is_ready(&entry->cqe, index, ring->mask) ? entry : NULL;
}

static __rte_always_inline void
decode(const struct soft_cqe *entry, struct rte_rdma_wc *wc)
{
	wqe_decode_cqe(&entry->cqe, wc, true);
	wc->wr_id = entry->wr_id;
	if (unlikely(entry->wc_flags != 0)) {
		wc->wc_flags |= entry->wc_flags;
		wc->pkey_index = entry->pkey_index;
		wc->network = entry->network;
		if (entry->wc_flags & RTE_RDMA_WC_WITH_RSS_HASH)
			wc->rss_hash = rte_be_to_cpu_32(entry->cqe.immed_rss_invalid);
		if (entry->wc_flags & RTE_RDMA_WC_WITH_MBUF) {
			wc->mbuf = (struct rte_mbuf *)(uintptr_t)entry->wr_id;
			wc->wr_id = 0;
		}
	}
	if (likely(entry->tail != NULL))
		wqe_release_through(entry->tail, &entry->cqe);
}

/* Decode the plain receives of one QP that start at `index`: all into buffers, or all mbufs. */
static __rte_always_inline uint16_t
decode_plain_receives(const struct soft_cq_ring *ring, uint32_t index, struct rte_rdma_wc *wcs,
		      uint16_t n, const bool mbufs)
{
	const uint32_t slot = index & ring->mask;
	const struct soft_cqe *entry = &ring->entries[slot],
			      *end = entry + RTE_MIN((uint32_t)n, ring->mask + 1 - slot);
	const uint8_t last_byte = WQE_CQE_RECV_SEND | wqe_cqe_owner(index, ring->mask);
	const uint32_t qp_num = rte_be_to_cpu_32(entry->cqe.vlan_my_qpn);
	uint32_t *tail = entry->tail;
	struct rte_rdma_wc *wc = wcs;

	do {
		*wc++ = (struct rte_rdma_wc){.wr_id = mbufs ? 0 : entry->wr_id,
					     .mbuf = mbufs ? (void *)(uintptr_t)entry->wr_id : NULL,
					     .opcode = RTE_RDMA_WC_RECV,
					     .wc_flags = mbufs ? RTE_RDMA_WC_WITH_MBUF : 0,
					     .byte_len = rte_be_to_cpu_32(entry->cqe.byte_cnt),
					     .qp_num = qp_num};
	} while (++entry != end &&
		 __atomic_load_n(&entry->cqe.owner_sr_opcode, __ATOMIC_ACQUIRE) == last_byte &&
		 entry->is_plain_receive && entry->tail == tail);
	wqe_release_through(tail, &entry[-1].cqe);
	return wc - wcs;
}

static __rte_always_inline uint16_t
poll_ring(struct soft_cq *cq, struct soft_cq_ring *ring, struct rte_rdma_wc *wcs, uint16_t n)
{
	const struct soft_cqe *entry;
	uint16_t count = 0;
	uint32_t first;

	if (entry_if_ready(ring, __atomic_load_n(&ring->consumed, __ATOMIC_RELAXED)) == NULL)
		return 0;
	lock(cq);
	first = ring->consumed;
	n = RTE_MIN((uint32_t)n, __atomic_load_n(&ring->announced, __ATOMIC_ACQUIRE) - first);
	while (count < n && (entry = entry_if_ready(ring, first + count)) != NULL) {
		if (!entry->is_plain_receive)
			decode(entry, &wcs[count++]);
		else if (entry->wc_flags == 0)
			count += decode_plain_receives(ring, first + count, wcs + count, n - count,
						       false);
		else
			count += decode_plain_receives(ring, first + count, wcs + count, n - count,
						       true);
	}
	__atomic_store_n(&ring->consumed, first + count, __ATOMIC_RELEASE);
	unlock(cq);
	return count;
}

static __rte_always_inline uint16_t
poll_rings(struct soft_cq *cq, struct rte_rdma_wc *wcs, uint16_t n)
{
	struct soft_cq_ring *first = __atomic_load_n(&cq->rings, __ATOMIC_ACQUIRE);
	struct soft_cq_ring *start, *ring;
	uint16_t count = 0;

	if (unlikely(first == NULL))
		return 0;
	if (likely(first->next == NULL))
		return poll_ring(cq, first, wcs, n);
	start = ring = cq->turn != NULL ? cq->turn : first;
	do {
		count += poll_ring(cq, ring, wcs + count, n - count);
		ring = ring->next != NULL ? ring->next : first;
	} while (ring != start && count < n);
	cq->turn = start->next;
	return count;
}

static uint16_t
poll_cq(void *queue, struct rte_rdma_wc *wcs, uint16_t n)
{
	struct soft_cq *cq = queue;
	uint16_t count = poll_rings(cq, wcs, n);

	if (count == 0 && unlikely(++cq->empty_polls % EMPTY_POLLS_PER_LOOK == 0))
		soft_dev_look_for_neglect(soft_dev_of(cq->wqe.base.obj.dev));
	return count;
}

/* Entries for a ring whose next `size` indices from `first` on are all unwritten. */
static struct soft_cqe *
new_entries(const struct soft_dev *dev, uint32_t size, uint32_t first)
{
	struct soft_cqe *entries = soft_alloc_rings(dev, (size_t)size * sizeof(*entries), "a CQ");

	for (uint32_t i = first; entries != NULL && i != first + size; i++)
		entries[i & (size - 1)].cqe.owner_sr_opcode = wqe_cqe_owner(i + size, size - 1);
	return entries;
}

static void
move_entry(struct soft_cqe *entries, uint32_t mask, uint32_t index, const struct soft_cqe *from)
{
	struct soft_cqe *to = &entries[index & mask];
	uint8_t opcode = from->cqe.owner_sr_opcode & ~WQE_CQE_OWNER;

	/* A poller may be looking at the owner bit, which must not flicker. */
	memmove(to, from, offsetof(struct soft_cqe, cqe.owner_sr_opcode));
	__atomic_store_n(&to->cqe.owner_sr_opcode, opcode | wqe_cqe_owner(index, mask),
			 __ATOMIC_RELAXED);
}

struct soft_cq_ring *
soft_cq_ring_of(struct rte_rdma_cq *base, const struct soft_engine *engine)
{
	struct soft_cq *cq = (struct soft_cq *)base;
	struct soft_cq_ring *ring;

	for (ring = cq->rings; ring != NULL; ring = ring->next)
		if (ring->engine == engine->index)
			return ring;
	ring = soft_alloc_rings(engine->dev, sizeof(*ring), "a CQ");
	if (ring == NULL)
		return NULL;
	ring->entries = new_entries(engine->dev, base->attr.cqe, 0);
	if (ring->entries == NULL) {
		soft_free_rings(ring);
		return NULL;
	}
	ring->cq = cq;
	ring->next = cq->rings;
	ring->mask = base->attr.cqe - 1;
	ring->engine = engine->index;
	ring->has_handler = base->attr.comp_handler != NULL;
	ring->count_only = base->attr.flags & RTE_RDMA_CQ_COUNT_ONLY;
	__atomic_store_n(&cq->rings, ring, __ATOMIC_RELEASE);
	return ring;
}

void
soft_cq_purge(struct soft_cq_ring *ring, uint32_t qpn)
{
	uint32_t kept_from;

	if (ring == NULL)
		return;
	lock(ring->cq);
	kept_from = ring->produced;
	for (uint32_t i = ring->produced; i != ring->consumed;) {
		const struct soft_cqe *entry = &ring->entries[--i & ring->mask];

		if ((rte_be_to_cpu_32(entry->cqe.vlan_my_qpn) & WQE_QPN_MASK) != qpn)
			move_entry(ring->entries, ring->mask, --kept_from, entry);
		else if (entry->wc_flags & RTE_RDMA_WC_WITH_MBUF)
			rte_pktmbuf_free((struct rte_mbuf *)(uintptr_t)entry->wr_id);
	}
	__atomic_store_n(&ring->announced, ring->produced, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->consumed, kept_from, __ATOMIC_RELEASE);
	unlock(ring->cq);
}

int
soft_op_create_cq(struct rte_rdma_cq *base)
{
	struct soft_cq *cq = (struct soft_cq *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	base->attr.cqe = rte_align32pow2(base->attr.cqe);
	base->fp = (struct rte_rdma_cq_fp){poll_cq, cq};
	cq->wqe.cq_num = cq->entry.id = soft_new_id(dev, &dev->cqs, UINT32_MAX);
	soft_dev_claim(dev);
	soft_table_add(&dev->cqs, &cq->entry);
	soft_dev_release(dev);
	return 0;
}

static int
resize_rings(const struct soft_dev *dev, struct soft_cq *cq, uint32_t wanted, uint32_t size)
{
	struct soft_cqe *fresh[RTE_RDMA_MAX_ENGINES] = {NULL};
	struct soft_cq_ring *ring;
	uint32_t waiting = 0;
	int error = 0;

	for (ring = cq->rings; ring != NULL; ring = ring->next)
		waiting += ring->produced - ring->consumed;
	if (waiting > wanted)
		return RTE_RDMA_REFUSE(EINVAL, "cqe is %u, and the CQ holds %u completions", wanted,
				       waiting);
	for (ring = cq->rings; ring != NULL && error == 0; ring = ring->next) {
		fresh[ring->engine] = new_entries(dev, size, ring->consumed);
		error = fresh[ring->engine] == NULL ? -ENOMEM : 0;
	}
	for (ring = cq->rings; ring != NULL; ring = ring->next) {
		if (error != 0) {
			soft_free_rings(fresh[ring->engine]);
			continue;
		}
		for (uint32_t i = ring->consumed; i != ring->produced; i++)
			move_entry(fresh[ring->engine], size - 1, i,
				   &ring->entries[i & ring->mask]);
		soft_free_rings(ring->entries);
		ring->entries = fresh[ring->engine];
		ring->mask = size - 1;
		ring->known_consumed = ring->consumed;
	}
	return error;
}

int
soft_op_resize_cq(struct rte_rdma_cq *base, uint32_t cqe)
{
	struct soft_dev *dev = soft_dev_of(base->obj.dev);
	int error;

	soft_dev_claim(dev);
	error = resize_rings(dev, (struct soft_cq *)base, cqe, rte_align32pow2(cqe));
	soft_dev_release(dev);
	if (error == 0)
		base->attr.cqe = rte_align32pow2(cqe);
	return error;
}

int
soft_op_req_notify_cq(struct rte_rdma_cq *base, enum rte_rdma_notify when)
{
	__atomic_fetch_or(&((struct soft_cq *)base)->arming,
			  when == RTE_RDMA_NOTIFY_SOLICITED ? SOFT_CQ_ARMED_SOLICITED :
							      SOFT_CQ_ARMED,
			  __ATOMIC_SEQ_CST);
	return 0;
}

int
soft_op_destroy_cq(struct rte_rdma_cq *base)
{
	struct soft_cq *cq = (struct soft_cq *)base;
	struct soft_dev *dev = soft_dev_of(base->obj.dev);

	soft_dev_claim(dev);
	soft_table_remove(&dev->cqs, &cq->entry);
	soft_dev_release(dev);
	while (cq->rings != NULL) {
		struct soft_cq_ring *ring = cq->rings;

		cq->rings = ring->next;
		soft_free_rings(ring->entries);
		soft_free_rings(ring);
	}
	return 0;
}
