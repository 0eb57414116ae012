/* SPDX-License-Identifier: BSD-3-Clause */

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "roce_flow.h"

#define ETHERTYPE_QINQ 0x88a8
#define VLAN_TAG_LEN 4
#define MAX_VLAN_TAGS 2
#define UDP_HEADER_LEN 8
#define TCP_HEADER_LEN 20

const uint8_t roce_rss_default_key[ROCE_RSS_KEY_LEN] = {
	0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
	0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
	0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

static inline uint16_t
load_be16(const uint8_t *p)
{
	return p[0] << 8 | p[1];
}

static inline uint32_t
load_be32(const uint8_t *p)
{
	return (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3];
}

/* len is what the frame holds of the IP packet, which is less than the packet if it is cut. */
static inline void
find_ports(struct roce_flow *flow, size_t offset, size_t len, uint8_t protocol, uint8_t tcp,
	   uint8_t udp)
{
	if (protocol == IPPROTO_UDP && offset + UDP_HEADER_LEN <= len)
		flow->types |= udp;
	else if (protocol == IPPROTO_TCP && offset + TCP_HEADER_LEN <= len)
		flow->types |= tcp;
	else
		return;
	flow->l4 = flow->l3 + offset;
}

static inline void
parse_ipv4(struct roce_flow *flow, size_t len)
{
	const uint8_t *ip = flow->l3;
	size_t header_len, total_len;

	if (len < sizeof(struct ip))
		return;
	header_len = (size_t)(ip[0] & 0xf) * 4;
	total_len = load_be16(ip + offsetof(struct ip, ip_len));
	if (ip[0] >> 4 != 4 || header_len < sizeof(struct ip) || header_len > len)
		return;
	flow->types = ROCE_FLOW_IPV4;
	if (load_be16(ip + offsetof(struct ip, ip_off)) & (IP_MF | IP_OFFMASK))
		return;
	find_ports(flow, header_len, total_len < len ? total_len : len,
		   ip[offsetof(struct ip, ip_p)], ROCE_FLOW_TCP_IPV4, ROCE_FLOW_UDP_IPV4);
}

static inline void
parse_ipv6(struct roce_flow *flow, size_t len)
{
	size_t offset = sizeof(struct ip6_hdr), total_len;
	const uint8_t *ip = flow->l3;
	uint8_t next;

	if (len < offset || ip[0] >> 4 != 6)
		return;
	flow->types = ROCE_FLOW_IPV6;
	total_len = offset + load_be16(ip + offsetof(struct ip6_hdr, ip6_plen));
	if (total_len < len)
		len = total_len;
	next = ip[offsetof(struct ip6_hdr, ip6_nxt)];
	while (offset + sizeof(struct ip6_ext) <= len) {
		const uint8_t *extension = ip + offset;

		if (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS)
			offset += ((size_t)extension[1] + 1) * 8;
		else if (next == IPPROTO_AH)
			offset += ((size_t)extension[1] + 2) * 4;
		else
			break;
		next = extension[0];
	}
	find_ports(flow, offset, len, next, ROCE_FLOW_TCP_IPV6, ROCE_FLOW_UDP_IPV6);
}

void
roce_flow_parse(const uint8_t *frame, size_t len, struct roce_flow *flow)
{
	size_t offset = ETHER_HDR_LEN;

	*flow = (struct roce_flow){0};
	for (unsigned int tags = 0; tags <= MAX_VLAN_TAGS && offset <= len; tags++) {
		uint16_t ether_type = load_be16(frame + offset - ETHER_TYPE_LEN);

		flow->l3 = frame + offset;
		if (ether_type == ETHERTYPE_IP)
			parse_ipv4(flow, len - offset);
		else if (ether_type == ETHERTYPE_IPV6)
			parse_ipv6(flow, len - offset);
		if (ether_type != ETHERTYPE_VLAN && ether_type != ETHERTYPE_QINQ)
			return;
		offset += VLAN_TAG_LEN;
	}
}

static inline uint32_t
reverse_bits(uint32_t v)
{
	v = (v & 0x55555555) << 1 | (v >> 1 & 0x55555555);
	v = (v & 0x33333333) << 2 | (v >> 2 & 0x33333333);
	v = (v & 0x0f0f0f0f) << 4 | (v >> 4 & 0x0f0f0f0f);
	return __builtin_bswap32(v);
}

/*
 * Toeplitz correlates input and key, which is a carry-less product once either is reversed. The
 * key is, beforehand; the hash then stands reversed in bits 31 to 62 of the sum of the products.
 */
static inline uint32_t
hash_of_products(uint64_t sum)
{
	return reverse_bits(sum >> 31);
}

static inline uint64_t
multiply_plain(uint32_t word, uint64_t window)
{
	uint64_t product = 0;

	for (; word != 0; word &= word - 1)
		product ^= window << __builtin_ctz(word);
	return product;
}

static uint32_t
toeplitz_plain(const struct roce_flow_hasher *hasher, const uint8_t *addrs, size_t addr_len,
	       uint32_t ports)
{
	size_t words = addr_len / 2;
	uint64_t sum = multiply_plain(ports, hasher->windows[words]);

	for (size_t i = 0; i < words; i++)
		sum ^= multiply_plain(load_be32(addrs + 4 * i), hasher->windows[i]);
	return hash_of_products(sum);
}

#ifdef __x86_64__
static __attribute__((target("ssse3,pclmul"))) uint32_t
toeplitz_pclmul(const struct roce_flow_hasher *hasher, const uint8_t *addrs, size_t addr_len,
		uint32_t ports)
{
	const __m128i widen = _mm_setr_epi8(3, 2, 1, 0, -1, -1, -1, -1, 7, 6, 5, 4, -1, -1, -1, -1);
	const __m128i *windows = (const __m128i *)hasher->windows;
	size_t pairs = addr_len / 4;
	__m128i sum = _mm_clmulepi64_si128(_mm_cvtsi32_si128((int)ports), windows[pairs], 0x00);

	for (size_t i = 0; i < pairs; i++) {
		__m128i words = _mm_shuffle_epi8(_mm_loadu_si64(addrs + 8 * i), widen);

		sum ^= _mm_clmulepi64_si128(words, windows[i], 0x00) ^
		       _mm_clmulepi64_si128(words, windows[i], 0x11);
	}
	return hash_of_products(_mm_cvtsi128_si64(sum));
}
#endif

static uint32_t
xor_hash(const struct roce_flow_hasher *hasher __attribute__((unused)), const uint8_t *addrs,
	 size_t addr_len, uint32_t ports)
{
	uint32_t hash = ports >> 16 ^ (ports & 0xffff);

	for (size_t i = 0; i < 2 * addr_len; i += 4)
		hash ^= load_be32(addrs + i);
	hash ^= hash >> 16;
	return hash ^ hash >> 8;
}

void
roce_flow_use_plain_toeplitz(struct roce_flow_hasher *hasher, const uint8_t key[ROCE_RSS_KEY_LEN])
{
	*hasher = (struct roce_flow_hasher){.hash = toeplitz_plain};
	for (size_t i = 0; i + 8 <= ROCE_RSS_KEY_LEN; i += 4)
		hasher->windows[i / 4] = (uint64_t)reverse_bits(load_be32(key + i + 4)) << 32 |
					 reverse_bits(load_be32(key + i));
}

void
roce_flow_use_toeplitz(struct roce_flow_hasher *hasher, const uint8_t key[ROCE_RSS_KEY_LEN])
{
	roce_flow_use_plain_toeplitz(hasher, key);
#ifdef __x86_64__
	if (__builtin_cpu_supports("ssse3") && __builtin_cpu_supports("pclmul"))
		hasher->hash = toeplitz_pclmul;
#endif
}

void
roce_flow_use_xor(struct roce_flow_hasher *hasher)
{
	*hasher = (struct roce_flow_hasher){.hash = xor_hash};
}
