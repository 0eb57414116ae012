/* SPDX-License-Identifier: BSD-3-Clause */

/* The ICRC kernel for 128-bit PCLMULQDQ. */

#define VEC_BYTES 16ul
#define FOLD_TARGET __attribute__((target("prfchw,sse4.1,pclmul")))

#include "icrc_x86.h"

static inline FOLD_TARGET vec_t
vec_multiply(vec_t a, vec_t b)
{
	return lane_multiply(a, b) ^ (vec_t)_mm_clmulepi64_si128((__m128i)a, (__m128i)b, 0x11);
}

static inline FOLD_TARGET vec_t
vec_repeat(lane_t lane)
{
	return lane;
}

static inline FOLD_TARGET lane_t
vec_sum_lanes(vec_t v)
{
	return v;
}

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("pclmul");
}

const struct roce_icrc_kernel icrc_kernel_pclmul = FOLD_KERNEL("pclmul", runs_here);
