/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_H
#define SOFT_RAW_H

/**
 * @file
 * Raw packet QPs: steering, RSS contexts, and Ethernet frames in and out of the WQE rings.
 */

#include "soft_objects.h"

/**
 * Inside an engine, if `dev->raw` is set: offer frames that are not RoCE or network control for us.
 * They may be chained. One that is steered to another engine's QP goes by soft_engine_cross(), and
 * is offered again there.
 * @return How many no QP wants; they stand at the start of `frames`, in order.
 */
uint16_t soft_raw_input(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n);
/**
 * Inside an engine, in each pass if `dev->raw` is set, and also if it has no queue of the link.
 * @return Whether to take no frames from the link in this pass.
 */
bool soft_raw_delays(struct soft_engine *engine);
/**
 * Inside an engine: a raw packet QP's turn, as soft_datagram_run() is a UD QP's.
 * @return Frames queued, at most `budget`; the QP gets another turn if that many.
 */
unsigned int soft_raw_run(struct soft_qp *qp, unsigned int budget);
/** With every engine claimed: the QP is being destroyed. */
void soft_raw_qp_destroy(struct soft_qp *qp);

/** Size of the driver's flow object. */
extern const size_t soft_raw_flow_size;
int soft_op_create_flow(struct rte_rdma_flow *flow);
int soft_op_destroy_flow(struct rte_rdma_flow *flow);
int soft_op_set_rss(struct rte_rdma_qp *qp, const struct rte_rdma_rss_plan *plan);

#endif /* SOFT_RAW_H */
