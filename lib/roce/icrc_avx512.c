/* SPDX-License-Identifier: BSD-3-Clause */

/* The ICRC kernel for 512-bit VPCLMULQDQ. */

#define VEC_BYTES 64ul
#define FOLD_TARGET __attribute__((target("prfchw,avx2,avx512f,avx512vl,pclmul,vpclmulqdq")))
#define FOLD_NARROWER icrc_kernel_avx2

#include "icrc_x86.h"

static inline FOLD_TARGET vec_t
vec_multiply(vec_t a, vec_t b)
{
	return (vec_t)_mm512_clmulepi64_epi128((__m512i)a, (__m512i)b, 0x00) ^
	       (vec_t)_mm512_clmulepi64_epi128((__m512i)a, (__m512i)b, 0x11);
}

static inline FOLD_TARGET vec_t
vec_repeat(lane_t lane)
{
	return (vec_t)_mm512_broadcast_i32x4((__m128i)lane);
}

static inline FOLD_TARGET lane_t
vec_sum_lanes(vec_t v)
{
	__m256i half =
		_mm512_castsi512_si256((__m512i)v) ^ _mm512_extracti64x4_epi64((__m512i)v, 1);

	return (lane_t)_mm256_castsi256_si128(half) ^ (lane_t)_mm256_extracti128_si256(half, 1);
}

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return FOLD_NARROWER.runs_here() && __builtin_cpu_supports("avx512f") &&
	       __builtin_cpu_supports("avx512vl");
}

const struct roce_icrc_kernel icrc_kernel_avx512 = FOLD_KERNEL("avx512", runs_here);
