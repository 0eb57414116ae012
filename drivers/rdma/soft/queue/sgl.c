/* SPDX-License-Identifier: BSD-3-Clause */

#include "queue/sgl.h"

#include "core/copy.h"

static bool
chain_has_length(const struct rte_mbuf *mbuf, uint32_t length)
{
	uint64_t sum = 0;

	for (; mbuf != NULL; mbuf = mbuf->next)
		sum += mbuf->data_len;
	return sum == length;
}

uint8_t
soft_sgl_check(const struct soft_domain *domain, const struct wqe_data_seg *first,
	       const struct wqe_data_seg *end, uint32_t access, uint32_t *length)
{
	uint8_t status = RTE_RDMA_WC_SUCCESS;

	*length = 0;
	for (const struct wqe_data_seg *seg = first; seg < end; seg++) {
		const uint32_t size = soft_seg_length(seg);

		*length += size;
		if (soft_seg_is_mbuf(seg)) {
			if (!chain_has_length(soft_seg_mbuf(seg), size))
				status = RTE_RDMA_WC_LOC_LEN_ERR;
		} else if (!soft_memory_allows(domain, seg->lkey, rte_be_to_cpu_64(seg->addr), size,
					       access)) {
			status = RTE_RDMA_WC_LOC_PROT_ERR;
		}
	}
	return status;
}

struct soft_piece
soft_cursor_next(struct soft_cursor *cursor, uint32_t wanted)
{
	const struct wqe_data_seg *seg;
	struct soft_piece piece;
	uint32_t length, skip;

	for (skip = cursor->skip;; skip -= length) {
		seg = cursor->seg;
		if (cursor->mbuf != NULL && cursor->mbuf->next != NULL) {
			cursor->mbuf = cursor->mbuf->next;
		} else {
			cursor->mbuf = soft_seg_is_mbuf(seg) ? soft_seg_mbuf(seg) : NULL;
			cursor->seg++;
		}
		length = cursor->mbuf != NULL ? cursor->mbuf->data_len : soft_seg_length(seg);
		if (skip < length)
			break;
	}
	cursor->skip = 0;
	piece.memory = (struct soft_memory){.length = RTE_MIN(length - skip, wanted)};
	if (cursor->mbuf != NULL) {
		piece.at = rte_pktmbuf_mtod_offset(cursor->mbuf, uint8_t *, skip);
	} else if (soft_seg_is_inline(seg)) {
		piece.at = soft_seg_inline_data(seg) + skip;
	} else {
		piece.memory = (struct soft_memory){cursor->domain, seg->lkey, cursor->access,
						    rte_be_to_cpu_64(seg->addr) + skip,
						    piece.memory.length};
		if (!soft_translate(cursor->domain, seg->lkey, piece.memory.va, piece.memory.length,
				    cursor->access, &piece.at))
			piece.at = NULL;
	}
	return piece;
}

bool
soft_cursor_gather(struct soft_cursor *cursor, uint8_t *to, uint32_t length)
{
	while (length != 0) {
		const struct soft_piece piece = soft_cursor_next(cursor, length);

		if (piece.at != NULL)
			soft_copy(to, piece.at, piece.memory.length, NULL);
		else if (!soft_memory_read(&piece.memory, to))
			return false;
		to += piece.memory.length;
		length -= piece.memory.length;
	}
	return true;
}

bool
soft_cursor_scatter(struct soft_cursor *cursor, const uint8_t *from, uint32_t length)
{
	while (length != 0) {
		const struct soft_piece piece = soft_cursor_next(cursor, length);

		if (piece.at != NULL)
			soft_copy_in_order(piece.at, from, piece.memory.length, NULL);
		else if (!soft_memory_write(&piece.memory, from))
			return false;
		from += piece.memory.length;
		length -= piece.memory.length;
	}
	return true;
}
