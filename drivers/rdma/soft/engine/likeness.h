/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ENGINE_LIKENESS_H
#define SOFT_ENGINE_LIKENESS_H

/**
 * @file
 * The one test for whether a frame would be parsed and demultiplexed as the one before it. They may
 * differ in IPv4's identification and checksum, in the UDP checksum, and from the PSN on.
 */

#include <rte_ether.h>
#include <rte_vect.h>

#include "core/packet.h"

struct soft_likeness {
	soft_vector mbuf;	/**< Data offset, reference count, segments, port and flags. */
	soft_vector headers[4]; /**< Three that end with the QP number, and one from the type on. */
	soft_vector ip_mask;
	soft_vector udp_mask;
	const struct rte_mempool *pool;
	size_t type_at;
	size_t bth_at;
	uint16_t ip_sum;
	uint16_t data_len;
};

static __rte_always_inline soft_vector
soft_likeness_fields(const struct rte_mbuf *frame)
{
	return *(const soft_vector *)RTE_PTR_ADD(frame, offsetof(struct rte_mbuf, rearm_data));
}

static __rte_always_inline const soft_vector *
soft_likeness_headers(const struct rte_mbuf *frame, size_t bth_at)
{
	return (const soft_vector *)RTE_PTR_ADD(frame->buf_addr,
						bth_at + offsetof(struct roce_bth, psn)) -
	       3;
}

/** IPv4's identification and checksum. If all else is equal, a good header keeps their sum. */
static __rte_always_inline uint16_t
soft_likeness_sum(const soft_vector *headers)
{
	const roce_unaligned16 *words = (const roce_unaligned16 *)&headers[1];
	uint16_t sum;

	return __builtin_add_overflow(words[0], words[3], &sum) ? sum + 1 : sum;
}

static __rte_always_inline struct soft_likeness
soft_likeness_of(const struct rte_mbuf *frame, const struct roce_packet *packet)
{
	static const soft_vector ignored[][2] = {
		[ROCE_NET_V1] = {{0}, {0}},
		[ROCE_NET_IPV4] = {{RTE_BE32(0xffff0000), RTE_BE32(0xffff)}, {0, RTE_BE32(0xffff)}},
		[ROCE_NET_IPV6] = {{0}, {0, RTE_BE32(0xffff)}},
	};
	const size_t bth_at = RTE_PTR_DIFF(packet->bth, frame->buf_addr);
	const size_t type_at = frame->data_off + 2 * (size_t)RTE_ETHER_ADDR_LEN;
	const soft_vector *headers = soft_likeness_headers(frame, bth_at);

	return (struct soft_likeness){soft_likeness_fields(frame),
				      {headers[0], headers[1], headers[2],
				       *(const soft_vector *)RTE_PTR_ADD(frame->buf_addr, type_at)},
				      ~ignored[packet->net][0],
				      ~ignored[packet->net][1],
				      frame->pool,
				      packet->net != ROCE_NET_IPV4 ? type_at : 0,
				      bth_at,
				      soft_likeness_sum(headers),
				      frame->data_len};
}

static __rte_always_inline bool
soft_vector_is_zero(soft_vector vector)
{
#ifdef __SSE4_1__
	return _mm_testz_si128((__m128i)vector, (__m128i)vector);
#else
	typedef uint64_t halves __attribute__((vector_size(sizeof(vector))));

	return (((halves)vector)[0] | ((halves)vector)[1]) == 0;
#endif
}

static __rte_always_inline bool
soft_is_alike(const struct soft_likeness *model, const struct rte_mbuf *frame)
{
	const soft_vector *headers;
	soft_vector differences;

	if (frame->data_len != model->data_len || frame->pool != model->pool ||
	    !soft_vector_is_zero(soft_likeness_fields(frame) ^ model->mbuf))
		return false;
	headers = soft_likeness_headers(frame, model->bth_at);
	differences = (headers[0] ^ model->headers[0]) |
		      ((headers[1] ^ model->headers[1]) & model->ip_mask) |
		      ((headers[2] ^ model->headers[2]) & model->udp_mask);
	/* The three reach back to the type only from IPv4. */
	if (model->type_at != 0)
		differences |= *(const soft_vector *)RTE_PTR_ADD(frame->buf_addr, model->type_at) ^
			       model->headers[3];
	return soft_vector_is_zero(differences) && soft_likeness_sum(headers) == model->ip_sum;
}

#endif /* SOFT_ENGINE_LIKENESS_H */
