/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_RAW_H
#define SOFT_RAW_RAW_H

/**
 * @file
 * The data path of raw packet QPs.
 */

#include "raw/steering.h"

/* From the link to raw packet QPs: match the rules, spread by RSS, deliver. */
/**
 * Offer frames that are not RoCE or network control for us. They may be chained.
 * @return How many no QP wants; they stand at the start of `frames`, in order.
 */
unsigned int soft_raw_receive(struct soft_transport *transport,
			      const struct soft_steering *steering, struct rte_mbuf **frames,
			      unsigned int n);
/** Deliver those frames from other engines that steering has sent. @return As above. */
unsigned int soft_raw_take_steered(struct soft_transport *transport,
				   const struct soft_steering *steering, struct rte_mbuf **frames,
				   unsigned int n);

/* From a raw packet QP's send queue to the link. A WQE is a frame, and takes one PSN. */
/** Give a QP a turn. @return What is left of the budget; with none it gets another. */
int soft_raw_run(struct soft_qp *qp, const struct soft_steering *steering, int budget);

/* Leaving frames in the link while a QP with RTE_RDMA_QP_DELAY_DROP may have no room for them. */
/** After a delivery to such a QP. */
void soft_delay_note(const struct soft_steering *steering, const struct soft_qp *qp);
/** In each pass while `delays` is set. @return Whether to take no frames from the link. */
bool soft_delay_holds(const struct soft_steering *steering, const struct soft_transport *transport);

/* IPv4, TCP and UDP checksums, as a NIC offloads them. */
/** Fill in the IPv4 checksum, the TCP or UDP one, or both, of a contiguous frame that has them. */
void soft_fill_checksums(struct rte_mbuf *frame, bool ip, bool l4);
/** The RTE_MBUF_F_RX_*_CKSUM_* flags for a frame, whose headers are parsed at `start`. */
uint64_t soft_verify_checksums(const struct rte_mbuf *frame, const uint8_t *start,
			       const struct roce_flow *flow);

#endif /* SOFT_RAW_RAW_H */
