/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ROCE_FLOW_H
#define ROCE_FLOW_H

/**
 * @file
 * The flow that an Ethernet frame belongs to, and its receive-side scaling hash.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROCE_RSS_KEY_LEN 40

/** Hash types, numbered as in a ConnectX-3 RSS context. */
enum roce_flow_type {
	ROCE_FLOW_UDP_IPV6 = 1 << 0,
	ROCE_FLOW_UDP_IPV4 = 1 << 1,
	ROCE_FLOW_TCP_IPV6 = 1 << 2,
	ROCE_FLOW_IPV6 = 1 << 3,
	ROCE_FLOW_TCP_IPV4 = 1 << 4,
	ROCE_FLOW_IPV4 = 1 << 5,
};

#define ROCE_FLOW_ANY_UDP (ROCE_FLOW_UDP_IPV4 | ROCE_FLOW_UDP_IPV6)
#define ROCE_FLOW_ANY_TCP (ROCE_FLOW_TCP_IPV4 | ROCE_FLOW_TCP_IPV6)
#define ROCE_FLOW_ANY_L4 (ROCE_FLOW_ANY_UDP | ROCE_FLOW_ANY_TCP)
#define ROCE_FLOW_ANY_IP (ROCE_FLOW_IPV4 | ROCE_FLOW_IPV6)

/** Where a frame's headers lie. */
struct roce_flow {
	const uint8_t *l3; /**< The IP header, if types is not 0. */
	const uint8_t *l4; /**< The TCP or UDP header, if types has one of theirs. */
	uint8_t types;	   /**< Every hash type that applies. */
};

/** A hash function with its key, prepared. */
struct roce_flow_hasher {
	/** For each 32-bit word of input, the 64 bits of key that it meets, in reverse. */
	uint64_t windows[ROCE_RSS_KEY_LEN / 4] __attribute__((aligned(16)));
	/** Hashes two addresses of addr_len bytes each, then ports: both ports, or 0 for none. */
	uint32_t (*hash)(const struct roce_flow_hasher *hasher, const uint8_t *addrs,
			 size_t addr_len, uint32_t ports);
};

/** The key of Microsoft's verification suite, which most NICs use by default. */
extern const uint8_t roce_rss_default_key[ROCE_RSS_KEY_LEN];

/**
 * Find the headers of a frame as a NIC does: behind up to two VLAN tags, IPv4 options and IPv6
 * extension headers. No fragment has ports, so that all of a datagram's hash alike.
 */
void roce_flow_parse(const uint8_t *frame, size_t len, struct roce_flow *flow);

/** Prepare Toeplitz: by carry-less multiplication if the processor has it. */
void roce_flow_use_toeplitz(struct roce_flow_hasher *hasher, const uint8_t key[ROCE_RSS_KEY_LEN]);

/** Prepare Toeplitz in plain C, whatever the processor has. */
void roce_flow_use_plain_toeplitz(struct roce_flow_hasher *hasher,
				  const uint8_t key[ROCE_RSS_KEY_LEN]);

/**
 * Prepare the XOR hash, which is the same in both directions of a flow. With h the XOR of the
 * big-endian 32-bit words of both addresses and of both ports, it is h ^ h>>8 ^ h>>16 ^ h>>24.
 */
void roce_flow_use_xor(struct roce_flow_hasher *hasher);

/**
 * Hash a flow.
 *
 * @param types
 *   Those of flow->types that are enabled; not 0. The ports count if it has a TCP or UDP type.
 */
static inline uint32_t
roce_flow_hash(const struct roce_flow_hasher *hasher, const struct roce_flow *flow,
	       unsigned int types)
{
	const uint8_t *l4 = flow->l4;
	uint32_t ports = 0;

	if (types & ROCE_FLOW_ANY_L4)
		ports = (uint32_t)l4[0] << 24 | l4[1] << 16 | l4[2] << 8 | l4[3];
	if (flow->types & ROCE_FLOW_IPV4)
		return hasher->hash(hasher, flow->l3 + 12, 4, ports);
	return hasher->hash(hasher, flow->l3 + 8, 16, ports);
}

#endif /* ROCE_FLOW_H */
