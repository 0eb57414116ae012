/* SPDX-License-Identifier: BSD-3-Clause */

/* The ICRC kernel for 256-bit VPCLMULQDQ. */

#define VEC_BYTES 32ul
#define FOLD_TARGET __attribute__((target("prfchw,avx2,pclmul,vpclmulqdq")))

#include "icrc_x86.h"

static inline FOLD_TARGET vec_t
vec_multiply(vec_t a, vec_t b)
{
	return (vec_t)_mm256_clmulepi64_epi128((__m256i)a, (__m256i)b, 0x00) ^
	       (vec_t)_mm256_clmulepi64_epi128((__m256i)a, (__m256i)b, 0x11);
}

static inline FOLD_TARGET vec_t
vec_repeat(lane_t lane)
{
	return (vec_t)_mm256_broadcastsi128_si256((__m128i)lane);
}

static inline FOLD_TARGET lane_t
vec_sum_lanes(vec_t v)
{
	return (lane_t)_mm256_castsi256_si128((__m256i)v) ^
	       (lane_t)_mm256_extracti128_si256((__m256i)v, 1);
}

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("pclmul") &&
	       __builtin_cpu_supports("vpclmulqdq");
}

const struct roce_icrc_kernel icrc_kernel_avx2 = FOLD_KERNEL("avx2", runs_here);
