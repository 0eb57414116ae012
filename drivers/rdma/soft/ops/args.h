/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_OPS_ARGS_H
#define SOFT_OPS_ARGS_H

/**
 * @file
 * Reading the device arguments.
 */

#include "core/args.h"

/** @return The arguments, or NULL with rte_errno set after logging which is wrong. */
struct soft_args *soft_args_parse(const char *name, const char *text);
void soft_args_free(struct soft_args *args);

#endif /* SOFT_OPS_ARGS_H */
