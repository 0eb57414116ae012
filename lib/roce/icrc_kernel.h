/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ICRC_KERNEL_H
#define ICRC_KERNEL_H

/* What the ICRC kernels share. Polynomials are bit-reflected: bit 0 is the highest power. */

#include <string.h>

#include "roce_icrc.h"

#define ICRC_LEN 4

/* The CRC-32 polynomial without its x^32 term. */
#define ICRC_POLY 0xedb88320u
/* The inverse of the whole polynomial, with its bits taken as ascending powers, modulo x^64. */
#define ICRC_POLY_INVERSE UINT64_C(0xb4e5b025f7011641)

/* No variant field lies this far into a packet. */
#define ICRC_VARIANT_SPAN 64
#define ICRC_MAX_VECTOR 64
/* The longest packet whose words are all weighed directly, without folding. */
#define ICRC_MAX_SHORT 640
/* The farthest that a word is carried with one multiplication. */
#define ICRC_MAX_DISTANCE ICRC_MAX_SHORT
#define ICRC_WEIGHTS_PER_ROW (ICRC_MAX_DISTANCE / 8 + 8)

/* What depends on the length of a short packet, a multiple of 4. */
struct icrc_length {
	/* Picks, from the last 16 bytes of packet and ICRC, those that no whole lane has. */
	uint64_t tail_order[2];
	const uint64_t *weights;
	/* Of a packet that counts as all zeros: the share of the seed, and the final inversion. */
	uint32_t icrc_of_zeros;
};

/* Filled when the library is loaded, and constant from then on. */
struct icrc_tables {
	/* By enum roce_net: ones over the variant fields, and zeros past the longest short packet.
	 */
	uint8_t variant[3][1024];
	/* ICRC_MAX_VECTOR zeros, then as many ones: a window on it keeps a vector's last bytes. */
	uint8_t keep_last[2 * ICRC_MAX_VECTOR];
	/* See icrc_weights(). */
	uint64_t weights[8][ICRC_WEIGHTS_PER_ROW];
	/* icrc_weights() of each distance, which is quicker looked up than computed. */
	const uint64_t *weights_at[ICRC_MAX_DISTANCE + 1];
	struct icrc_length lengths[ICRC_MAX_SHORT / 4 + 1] __attribute__((aligned(32)));
	/* The state after the eight bytes of ones that stand for InfiniBand's local header. */
	uint32_t seed;
} __attribute__((aligned(64)));

extern struct icrc_tables icrc_tables __attribute__((visibility("hidden")));

/*
 * The weights of consecutive 64-bit words, of which the first starts this many bytes before the
 * end of the data. The weight at distance d is x^(8d - 33), so that the carry-less product of a
 * word and its weight is a 96-bit value congruent to the word's share of the CRC.
 */
static inline uint64_t *
icrc_weights(size_t distance)
{
	return &icrc_tables.weights[distance % 8][ICRC_MAX_DISTANCE / 8 - distance / 8];
}

/* Copy a payload and zero its pad. What then reads dst sees the copy, whatever happens to src. */
static inline void
icrc_copy_and_pad(uint8_t *dst, const void *src, size_t len)
{
	memset(dst + len, 0, ICRC_LEN);
	if (len != 0)
		memcpy(dst, src, len);
	__asm__("" : : "r"(dst) : "memory");
}

extern const struct roce_icrc_kernel icrc_kernel_avx512;
extern const struct roce_icrc_kernel icrc_kernel_avx2;
extern const struct roce_icrc_kernel icrc_kernel_pclmul_vex;
extern const struct roce_icrc_kernel icrc_kernel_pclmul;
extern const struct roce_icrc_kernel icrc_kernel_pmull;

#endif /* ICRC_KERNEL_H */
