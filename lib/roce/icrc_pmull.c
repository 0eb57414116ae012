/* SPDX-License-Identifier: BSD-3-Clause */

/* The ICRC kernel for arm64's PMULL. */

#include <stdint.h>
#include <sys/auxv.h>

#define VEC_BYTES 16ul
#define VEC_REGISTER "w"
#ifdef __clang__
#define FOLD_TARGET __attribute__((target("crypto")))
#else
#define FOLD_TARGET __attribute__((target("+crypto")))
#endif

typedef uint64_t lane_t __attribute__((vector_size(16)));
typedef lane_t vec_t;

/* In assembly because older clang offers the intrinsics only if the whole file may use them. */
static inline FOLD_TARGET lane_t
lane_multiply(lane_t a, lane_t b)
{
	lane_t product;

	__asm__("pmull %0.1q, %1.1d, %2.1d" : "=w"(product) : "w"(a), "w"(b));
	return product;
}

static inline FOLD_TARGET vec_t
vec_multiply(vec_t a, vec_t b)
{
	vec_t high;

	__asm__("pmull2 %0.1q, %1.2d, %2.2d" : "=w"(high) : "w"(a), "w"(b));
	return lane_multiply(a, b) ^ high;
}

static inline FOLD_TARGET lane_t
lane_shuffle(lane_t v, lane_t at)
{
	lane_t picked;

	__asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(picked) : "w"(v), "w"(at));
	return picked;
}

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return (getauxval(AT_HWCAP) & HWCAP_PMULL) != 0;
}

const struct roce_icrc_kernel icrc_kernel_pmull = FOLD_KERNEL("pmull", runs_here);
