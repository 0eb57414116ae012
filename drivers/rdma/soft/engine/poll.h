/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ENGINE_POLL_H
#define SOFT_ENGINE_POLL_H

/**
 * @file
 * An engine's pass, and its three entrances: a poll, and an embedded device's input and output.
 */

#include "engine/engine.h"

/* As in struct rte_rdma_engine_fp. */
unsigned int soft_engine_poll(void *engine);
uint16_t soft_engine_input(void *engine, struct rte_mbuf **frames, uint16_t n);
uint16_t soft_engine_output(void *engine, struct rte_mbuf **frames, uint16_t n);

/** In engine 0: set the port's state, with an event if that changes it. */
void soft_engine_follow_link(struct soft_engine *engine, bool up);

#endif /* SOFT_ENGINE_POLL_H */
