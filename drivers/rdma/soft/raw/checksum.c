/* SPDX-License-Identifier: BSD-3-Clause */

#include <rte_ip.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#include "raw/raw.h"

static size_t
l4_checksum_offset(const struct roce_flow *flow)
{
	return flow->types & ROCE_FLOW_ANY_TCP ? offsetof(struct rte_tcp_hdr, cksum) :
						 offsetof(struct rte_udp_hdr, dgram_cksum);
}

/* Not rte_raw_cksum_mbuf(), which loses carries after a segment of odd length. */
static uint16_t
sum_chain(const struct rte_mbuf *part, uint32_t offset, uint32_t len)
{
	uint32_t sum = 0;

	for (uint32_t done = 0; part != NULL && done < len; part = part->next) {
		uint32_t skipped = RTE_MIN(offset, (uint32_t)part->data_len);
		uint32_t used = RTE_MIN(len - done, part->data_len - skipped);
		uint16_t piece =
			rte_raw_cksum(rte_pktmbuf_mtod_offset(part, void *, skipped), used);

		sum += done % 2 ? rte_bswap16(piece) : piece;
		offset -= skipped;
		done += used;
	}
	return rte_raw_cksum(&sum, sizeof(sum));
}

/* The sum over the pseudo-header and the segment. False if the frame is cut short. */
static bool
sum_l4(const struct rte_mbuf *frame, const uint8_t *start, const struct roce_flow *flow,
       uint16_t *sum)
{
	const struct rte_ipv4_hdr *v4 = (const struct rte_ipv4_hdr *)flow->l3;
	const struct rte_ipv6_hdr *v6 = (const struct rte_ipv6_hdr *)flow->l3;
	bool is_v4 = flow->types & ROCE_FLOW_IPV4;
	size_t ip_len = is_v4 ? rte_be_to_cpu_16(v4->total_length) :
				sizeof(*v6) + rte_be_to_cpu_16(v6->payload_len);
	uint16_t len = ip_len - (flow->l4 - flow->l3), parts[4];

	if (flow->l3 - start + ip_len > frame->pkt_len)
		return false;
	parts[0] = sum_chain(frame, flow->l4 - start, len);
	parts[1] = is_v4 ? rte_raw_cksum(&v4->src_addr, 2 * sizeof(v4->src_addr)) :
			   rte_raw_cksum(&v6->src_addr, 2 * sizeof(v6->src_addr));
	parts[2] = rte_cpu_to_be_16(flow->types & ROCE_FLOW_ANY_TCP ? IPPROTO_TCP : IPPROTO_UDP);
	parts[3] = rte_cpu_to_be_16(len);
	*sum = rte_raw_cksum(parts, sizeof(parts));
	return true;
}

void
soft_fill_checksums(struct rte_mbuf *frame, bool ip, bool l4)
{
	uint8_t *start = rte_pktmbuf_mtod(frame, uint8_t *), *field;
	struct roce_flow flow;
	uint16_t sum, before;

	roce_flow_parse(start, frame->data_len, &flow);
	if (ip && (flow.types & ROCE_FLOW_IPV4)) {
		struct rte_ipv4_hdr *header = (struct rte_ipv4_hdr *)(start + (flow.l3 - start));

		header->hdr_checksum = 0;
		header->hdr_checksum = ~rte_raw_cksum(header, rte_ipv4_hdr_len(header));
	}
	if (!l4 || !(flow.types & ROCE_FLOW_ANY_L4))
		return;
	field = start + (flow.l4 - start) + l4_checksum_offset(&flow);
	memcpy(&before, field, sizeof(before));
	memset(field, 0, sizeof(sum));
	if (!sum_l4(frame, start, &flow, &sum))
		sum = before;
	else if (sum != UINT16_MAX || (flow.types & ROCE_FLOW_ANY_TCP)) /* to UDP, 0 means none */
		sum = ~sum;
	memcpy(field, &sum, sizeof(sum));
}

uint64_t
soft_verify_checksums(const struct rte_mbuf *frame, const uint8_t *start,
		      const struct roce_flow *flow)
{
	uint64_t flags = 0;
	uint16_t sum;

	if (flow->types & ROCE_FLOW_IPV4)
		flags = rte_raw_cksum(flow->l3, rte_ipv4_hdr_len((const void *)flow->l3)) ==
					UINT16_MAX ?
				RTE_MBUF_F_RX_IP_CKSUM_GOOD :
				RTE_MBUF_F_RX_IP_CKSUM_BAD;
	if (!(flow->types & ROCE_FLOW_ANY_L4))
		return flags;
	if ((flow->types & ROCE_FLOW_UDP_IPV4) &&
	    roce_load16(flow->l4 + l4_checksum_offset(flow)) == 0)
		return flags | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	if (sum_l4(frame, start, flow, &sum) && sum == UINT16_MAX)
		return flags | RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	return flags | RTE_MBUF_F_RX_L4_CKSUM_BAD;
}
