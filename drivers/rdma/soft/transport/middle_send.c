/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The middle packets of a long message, which differ in their PSN and their payload alone. A CRC
 * is linear, so that of their headers is computed once and the PSN's share added for each.
 */

#include "template.h"

unsigned int
soft_send_middles(struct soft_qp *qp, uint8_t opcode, uint32_t psn, const uint8_t *payload,
		  unsigned int count)
{
	struct soft_engine *engine = qp->engine;
	const uint32_t mtu = qp->mtu;
	uint8_t headers[TEMPLATE_LEN];
	uint32_t headers_crc;
	unsigned int n;

	if (!soft_qp_sends_runs(qp))
		return 0;
	soft_template_fill(qp, headers, opcode, mtu);
	headers_crc = roce_icrc_begin(ROCE_NET_IPV4, headers + RTE_ETHER_HDR_LEN,
				      BTH_END - RTE_ETHER_HDR_LEN);
	for (n = 0; n < count; n++, payload += mtu) {
		const rte_be32_t word = rte_cpu_to_be_32((psn + n) & ROCE_24_BITS);
		uint32_t crc = headers_crc ^ roce_icrc_share_of_word(word);
		struct rte_mbuf *mbuf =
			soft_engine_alloc_sized(engine, BTH_END + mtu + ROCE_ICRC_LEN);
		uint8_t *data;

		if (unlikely(mbuf == NULL))
			break;
		if (engine->nb_stashed >= SOFT_PREFETCH_AHEAD)
			soft_frame_prefetch(engine->stash[engine->nb_stashed - SOFT_PREFETCH_AHEAD],
					    true);
		data = (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM;
		memcpy(data, headers, TEMPLATE_LEN);
		memcpy(data + PSN_AT, &word, sizeof(word));
		crc = roce_icrc_copy(crc, data + BTH_END, payload, mtu);
		roce_icrc_store(crc, data + BTH_END + mtu);
		engine->tx[engine->nb_tx++] = mbuf;
	}
	soft_count(qp, SOFT_C_SENT_PKTS, n);
	soft_count(qp, SOFT_C_SENT_BYTES, (uint64_t)n * mtu);
	return n;
}
