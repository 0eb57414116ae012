/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ENGINE_NEGLECT_H
#define SOFT_ENGINE_NEGLECT_H

/**
 * @file
 * Naming a device that was never started, or an engine that nobody polls, to those who wait for it.
 */

#include "engine/engine.h"

/** For any thread that waits on the device of this engine 0. Each cause is logged once. */
void soft_look_for_neglect(struct soft_engine *first);

#endif /* SOFT_ENGINE_NEGLECT_H */
