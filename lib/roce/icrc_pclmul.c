/* SPDX-License-Identifier: BSD-3-Clause */

/* The ICRC kernel for 128-bit PCLMULQDQ. */

#define VEC_BYTES 16ul
#define FOLD_TARGET __attribute__((target("prfchw,sse4.1,pclmul")))

#include "icrc_x86.h"

#include "icrc_fold.h"

static bool
runs_here(void)
{
	return __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("pclmul");
}

const struct roce_icrc_kernel icrc_kernel_pclmul = FOLD_KERNEL("pclmul", runs_here);
