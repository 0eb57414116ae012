/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEMPLATE_H
#define TEMPLATE_H

/**
 * @file
 * The headers that a run of packets shares, from Ethernet to the BTH.
 */

#include <rte_ether.h>

#include "frame.h"

/* Ethernet, IPv4 and UDP; with the BTH they fit four vectors. */
#define NETWORK_LEN 42
#define TEMPLATE_LEN 64
#define PSN_AT (NETWORK_LEN + offsetof(struct roce_bth, psn))
#define BTH_END (NETWORK_LEN + sizeof(struct roce_bth))

typedef uint32_t vector __attribute__((vector_size(16), aligned(1)));

/** Whether the QP's packets have these headers, and go to the link as fast as they are made. */
static __rte_always_inline bool
soft_qp_sends_runs(const struct soft_qp *qp)
{
	return qp->service == ROCE_RC && qp->path.header_len == NETWORK_LEN &&
	       qp->path.reach == SOFT_REACH_LINK && qp->rate.ps_per_byte == 0;
}

/** Write TEMPLATE_LEN bytes, which are zero from the PSN on. */
static __rte_always_inline void
soft_template_fill(const struct soft_qp *qp, uint8_t *headers, uint8_t opcode, uint32_t payload_len)
{
	struct soft_frame frame = {.at = headers + NETWORK_LEN};
	const uint32_t pad = roce_pad_len(payload_len);

	memset(headers + PSN_AT, 0, TEMPLATE_LEN - PSN_AT);
	soft_path_stamp_ipv4(&qp->path, headers,
			     NETWORK_LEN + roce_opcodes[opcode].header_len + payload_len + pad +
				     ROCE_ICRC_LEN);
	soft_frame_put_bth(&frame, opcode, qp->bth_flags | pad << ROCE_BTH_PAD_SHIFT,
			   qp->engine->dev->pkeys[qp->pkey_index], qp->dest_qpn, 0);
}

#endif /* TEMPLATE_H */
