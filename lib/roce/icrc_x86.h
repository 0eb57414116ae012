/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ICRC_X86_H
#define ICRC_X86_H

/* The part of icrc_fold.h's needs that x86 kernels share. */

#include <immintrin.h>
#include <stddef.h>
#include <stdint.h>

#define VEC_REGISTER "v"

typedef uint64_t vec_t __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t lane_t __attribute__((vector_size(16)));

static inline FOLD_TARGET lane_t
lane_multiply(lane_t a, lane_t b)
{
	return (lane_t)_mm_clmulepi64_si128((__m128i)a, (__m128i)b, 0x00);
}

#if VEC_BYTES == 16
static inline FOLD_TARGET vec_t
vec_multiply(vec_t a, vec_t b)
{
	return lane_multiply(a, b) ^ (vec_t)_mm_clmulepi64_si128((__m128i)a, (__m128i)b, 0x11);
}

static inline FOLD_TARGET lane_t
lane_shuffle(lane_t v, lane_t at)
{
	return (lane_t)_mm_shuffle_epi8((__m128i)v, (__m128i)at);
}
#endif

#endif /* ICRC_X86_H */
