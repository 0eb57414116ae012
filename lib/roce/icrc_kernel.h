/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ICRC_KERNEL_H
#define ICRC_KERNEL_H

/* What the ICRC kernels share. Polynomials are bit-reflected: bit 0 is the highest power. */

#include "roce_icrc.h"

/* The CRC-32 polynomial without its x^32 term. */
#define ICRC_POLY 0xedb88320u

/* No variant field lies this far into a packet. */
#define ICRC_VARIANT_SPAN 64
#define ICRC_MAX_VECTOR 64
/* The farthest that a word is carried with one multiplication. */
#define ICRC_MAX_DISTANCE 512
#define ICRC_WEIGHTS_PER_ROW (ICRC_MAX_DISTANCE / 8 + 8)

/* Filled when the library is loaded, and constant from then on. */
struct icrc_tables {
	/* By enum roce_net: ones over the variant fields. */
	uint8_t variant[3][ICRC_MAX_DISTANCE];
	/* ICRC_MAX_VECTOR zeros, then as many ones: a window on it keeps a vector's last bytes. */
	uint8_t keep_last[2 * ICRC_MAX_VECTOR];
	/* See icrc_weights(). */
	uint64_t weights[8][ICRC_WEIGHTS_PER_ROW];
	/* The inverse of the polynomial modulo x^64, and the polynomial with all 33 terms. */
	uint64_t barrett[2];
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

extern const struct roce_icrc_kernel icrc_kernel_avx512;
extern const struct roce_icrc_kernel icrc_kernel_avx2;
extern const struct roce_icrc_kernel icrc_kernel_pclmul;
extern const struct roce_icrc_kernel icrc_kernel_pmull;

#endif /* ICRC_KERNEL_H */
