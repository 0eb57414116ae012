/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_QUEUE_SGL_H
#define SOFT_QUEUE_SGL_H

/**
 * @file
 * The one cursor over a WQE's data segments: registered memory, inline data or mbufs.
 */

#include "core/memory.h"

struct soft_cursor {
	const struct soft_domain *domain;
	const struct wqe_data_seg *seg;
	uint32_t skip;
	uint32_t access;
	struct rte_mbuf *mbuf; /**< The mbuf that the last piece came from, or NULL. */
};

struct soft_piece {
	uint8_t *at; /**< NULL if only the calls of core/memory.h may reach it. */
	struct soft_memory memory;
};

static inline bool
soft_seg_is_inline(const struct wqe_data_seg *seg)
{
	return seg->byte_count & RTE_BE32(WQE_INLINE);
}

static inline bool
soft_seg_is_mbuf(const struct wqe_data_seg *seg)
{
	return !soft_seg_is_inline(seg) && seg->lkey == RTE_BE32(WQE_LKEY_MBUF);
}

static inline uint32_t
soft_seg_length(const struct wqe_data_seg *seg)
{
	return rte_be_to_cpu_32(seg->byte_count) & ~WQE_INLINE;
}

static inline struct rte_mbuf *
soft_seg_mbuf(const struct wqe_data_seg *seg)
{
	return (struct rte_mbuf *)(uintptr_t)rte_be_to_cpu_64(seg->addr);
}

static inline uint8_t *
soft_seg_inline_data(const struct wqe_data_seg *seg)
{
	return (uint8_t *)(uintptr_t)seg + sizeof(seg->byte_count);
}

/** soft_translate() for a segment that has this length. */
static __rte_always_inline bool
soft_seg_translate(const struct soft_domain *domain, const struct wqe_data_seg *seg,
		   uint32_t length, uint32_t access, uint8_t **at)
{
	return soft_translate(domain, seg->lkey, rte_be_to_cpu_64(seg->addr), length, access, at);
}

/**
 * Add up a list that is not inline, and check all of it.
 * @return An enum rte_rdma_wc_status.
 */
uint8_t soft_sgl_check(const struct soft_domain *domain, const struct wqe_data_seg *first,
		       const struct wqe_data_seg *end, uint32_t access, uint32_t *length);
/** The next contiguous piece, of 1 to `wanted` bytes, which the list must still have. */
struct soft_piece soft_cursor_next(struct soft_cursor *cursor, uint32_t wanted);
/** Copy out of the list. @return false if a key is bad. */
bool soft_cursor_gather(struct soft_cursor *cursor, uint8_t *to, uint32_t length);
/** Copy into it. @return false if a key is bad. */
bool soft_cursor_scatter(struct soft_cursor *cursor, const uint8_t *from, uint32_t length);

#endif /* SOFT_QUEUE_SGL_H */
