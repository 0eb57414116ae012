/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_CHECKSUM_H
#define SOFT_RAW_CHECKSUM_H

/**
 * @file
 * IPv4, TCP and UDP checksums, as a NIC offloads them.
 */

#include <rte_mbuf.h>

#include <roce_flow.h>
#include <roce_wire.h>

/** Fill in the IPv4 checksum, the TCP or UDP one, or both, of a contiguous frame that has them. */
void soft_fill_checksums(struct rte_mbuf *frame, bool ip, bool l4);
/** The RTE_MBUF_F_RX_*_CKSUM_* flags for a frame, whose headers are parsed at `start`. */
uint64_t soft_verify_checksums(const struct rte_mbuf *frame, const uint8_t *start,
			       const struct roce_flow *flow);

#endif /* SOFT_RAW_CHECKSUM_H */
