/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ENGINE_RECEIVE_H
#define SOFT_ENGINE_RECEIVE_H

/**
 * @file
 * The receive path.
 */

#include "engine/engine.h"

enum soft_origin {
	SOFT_FROM_LINK,
	SOFT_LOOPED,  /**< From this engine; the frames bear an enum soft_mark. */
	SOFT_CROSSED, /**< From another; likewise. */
};

/**
 * Process up to SOFT_BURST frames.
 * @return How many were not the device's; they stand at the start of `frames`, in order.
 */
unsigned int soft_receive(struct soft_engine *engine, struct rte_mbuf **frames, unsigned int n,
			  enum soft_origin origin);

#endif /* SOFT_ENGINE_RECEIVE_H */
