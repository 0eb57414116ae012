/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_TEMPLATE_H
#define SOFT_ROCE_TEMPLATE_H

/**
 * @file
 * A path's headers as the last frame had them, which the next one reuses if it has the same shape.
 */

#include <rte_ip.h>
#include <rte_udp.h>

#include "net/net.h"

/** From this length on, a payload's copy and CRC are fused. Other ICRCs are computed in bursts. */
#define SOFT_LONG_PAYLOAD 256

/** What a short packet has beyond its template and its WQE. */
struct soft_payload {
	union {
		const uint8_t *data;
		uint64_t original; /**< Of an atomic. */
	};
	uint32_t length;
	rte_be32_t word; /**< The RETH's length, or the AETH. */
};

struct soft_template {
	struct soft_path path; /**< Its headers have their lengths, and go on through the BTH. */
	uint32_t shape;	       /**< See soft_shape(). */
	uint16_t frame_len;
	uint16_t payload_at;
	uint16_t eth_at; /**< Of the RETH, atomic header or AETH. */
	uint16_t covered_len;
};

/** All in which the headers of a connection's packets differ, up to the PSN. */
static inline uint32_t
soft_shape(uint8_t operation, uint8_t bth_flags, uint32_t payload_len)
{
	return operation | bth_flags << CHAR_BIT | payload_len << 2 * CHAR_BIT;
}

static inline uint32_t
soft_shape_length(uint32_t shape)
{
	return shape >> 2 * CHAR_BIT;
}

/** The 8 bytes before the PSN. */
static inline uint64_t
soft_bth_start(const struct roce_bth *bth)
{
	return *(const roce_unaligned64 *)bth;
}

static inline void
soft_template_forget(struct soft_template *template)
{
	template->shape = UINT32_MAX;
}

static inline void
soft_template_build(struct soft_template *template, struct soft_net *net, struct soft_io *io,
		    const struct soft_route *route)
{
	soft_net_build_path(net, io, route, &template->path);
	soft_template_forget(template);
}

static inline bool
soft_template_is_stale(const struct soft_template *template, const struct soft_net *net)
{
	return template->path.generation !=
		       __atomic_load_n(&net->path_generation, __ATOMIC_RELAXED) ||
	       template->path.reach >= SOFT_REACH_PENDING;
}

/** Write the lengths into a copy of a path's headers. @param length From the BTH to the end. */
static __rte_always_inline void
soft_put_lengths(uint8_t *header, const struct soft_path *path, uint32_t length)
{
	const rte_be16_t udp_len = rte_cpu_to_be_16(length + sizeof(struct rte_udp_hdr));
	uint8_t *l3 = header + path->l2_len;

	if (path->net == ROCE_NET_IPV4) {
		struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)l3;
		const rte_be16_t total_length =
			rte_cpu_to_be_16(length + sizeof(struct rte_udp_hdr) + sizeof(*ip));
		uint16_t sum;
		const bool carry = __builtin_add_overflow(path->ipv4_sum, total_length, &sum);

		ip->total_length = total_length;
		ip->hdr_checksum = ~(sum + carry);
		((struct rte_udp_hdr *)(ip + 1))->dgram_len = udp_len;
	} else if (path->net == ROCE_NET_IPV6) {
		((struct rte_ipv6_hdr *)l3)->payload_len = udp_len;
		((struct rte_udp_hdr *)(l3 + ROCE_GRH_LEN))->dgram_len = udp_len;
	} else {
		roce_store16(l3 + offsetof(struct rte_rdma_grh, paylen), length);
	}
}

/** @param bth soft_bth_start(), without what the shape has. */
static __rte_always_inline void
soft_template_use(struct soft_template *template, uint64_t bth, uint32_t shape)
{
	const uint32_t payload_len = soft_shape_length(shape);
	struct soft_path *path = &template->path;
	const uint32_t bth_at = path->header_len;
	const struct roce_opcode *op;
	uint32_t transport_len;

	if (likely(shape == template->shape))
		return;
	bth |= (uint16_t)shape | roce_pad_len(payload_len) << (CHAR_BIT + ROCE_BTH_PAD_SHIFT);
	op = &roce_opcodes[(uint8_t)bth];
	transport_len = op->header_len + RTE_ALIGN_CEIL(payload_len, 4) + ROCE_ICRC_LEN;
	template->shape = shape;
	template->frame_len = bth_at + transport_len;
	template->payload_at = bth_at + op->header_len;
	template->eth_at = bth_at + op->eth_offset;
	template->covered_len = bth_at - path->l2_len + transport_len - ROCE_ICRC_LEN;
	*(roce_unaligned64 *)(path->header + bth_at) = bth;
	soft_put_lengths(path->header, path, transport_len);
}

#endif /* SOFT_ROCE_TEMPLATE_H */
