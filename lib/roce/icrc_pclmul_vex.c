/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ICRC kernel for 128-bit PCLMULQDQ in AVX's encoding, which needs no copies of registers and
 * takes unaligned operands from memory.
 */

#define VEC_BYTES 16ul
#define FOLD_TARGET __attribute__((target("prfchw,avx,bmi2,pclmul")))

#include "icrc_x86.h"

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return __builtin_cpu_supports("avx") && __builtin_cpu_supports("bmi2") &&
	       __builtin_cpu_supports("pclmul");
}

const struct roce_icrc_kernel icrc_kernel_pclmul_vex = FOLD_KERNEL("pclmul_vex", runs_here);
