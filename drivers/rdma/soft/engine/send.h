/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ENGINE_SEND_H
#define SOFT_ENGINE_SEND_H

/**
 * @file
 * The send path: doorbells, the QPs' turns, acknowledgements, and the way to the link.
 */

#include "engine/engine.h"

/** Schedule the QPs whose doorbells have rung. @return How many. */
unsigned int soft_take_doorbells(struct soft_transport *transport);
/** Give the runnable QPs their turns. @return How much of the budget they used. */
unsigned int soft_run_qps(struct soft_engine *engine);
/** Queue the ACKs that are owed. */
void soft_send_acks(struct soft_transport *transport);
/** Finish the queued frames and offer them to the link. @return How many it took. */
unsigned int soft_transmit(struct soft_engine *engine);
/** Send all that is queued or owed, for as long as the link takes it. @return How many it took. */
unsigned int soft_drain(struct soft_engine *engine);
/** In a control call, before the QP falls silent: see that its peer gets the last ACK. */
void soft_send_last_ack(struct soft_qp *qp);
/** Forget the first `n` finished frames, which have found an owner. */
void soft_transmitted(struct soft_engine *engine, unsigned int n);

#endif /* SOFT_ENGINE_SEND_H */
