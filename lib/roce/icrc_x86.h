/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef ICRC_X86_H
#define ICRC_X86_H

/* The part of icrc_fold.h's needs that is the same at every x86 vector width. */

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

#endif /* ICRC_X86_H */
