/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The frames that reach the victim. Each starts out right in all that cannot be guessed (addresses,
 * QP number, keys), may then be damaged, and gets valid checksums last.
 */

#include <netinet/in.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <roce_wire.h>

#include "frames.h"

#define BURST 32
#define ETHER_LEN 14
#define IPV4_LEN 20
#define IPV6_LEN 40
#define UDP_LEN 8
#define LINK_LOCAL_PREFIX 0xfe800000

struct frame {
	uint8_t bytes[2048];
	size_t length;
};

static struct rte_mbuf *burst[BURST];
static uint16_t burst_length;

static uint8_t *
append(struct frame *frame, size_t count)
{
	uint8_t *start = frame->bytes + frame->length;

	memset(start, 0, count);
	frame->length += count;
	return start;
}

static void
put_ether(struct frame *frame, const uint8_t mac[6], uint16_t type)
{
	uint8_t *ether = append(frame, ETHER_LEN);

	memcpy(ether, mac, 6);
	memcpy(ether + 6, (uint8_t[]){2, 0, 0, 0, 0, 9}, 6);
	roce_store16(ether + 12, type);
}

/* Parsing an address for each frame would take longer than the device takes for the frame. */
static union rte_rdma_gid
remembered_gid(const char *ip)
{
	static struct {
		const char *ip;
		union rte_rdma_gid gid;
	} known[8];
	size_t i = 0;

	while (known[i].ip != NULL && known[i].ip != ip)
		REQUIRE(++i < RTE_DIM(known));
	if (known[i].ip == NULL) {
		known[i].ip = ip;
		known[i].gid = test_gid(ip);
	}
	return known[i].gid;
}

static void
put_ip(struct frame *frame, const char *destination, uint8_t protocol, size_t payload_length)
{
	static const uint8_t group_mac[6] = {0x01, 0x00, 0x5e, 0x40, 0x00, 0x02};
	const union rte_rdma_gid to = remembered_gid(destination);
	bool ipv4 = rte_rdma_gid_is_ipv4(&to);
	const union rte_rdma_gid from = remembered_gid(ipv4 ? STRANGER : STRANGER_IPV6);

	put_ether(frame, rte_rdma_gid_is_multicast(&to) ? group_mac : rig.server.port_attr.mac,
		  ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6);

	uint8_t *ip = append(frame, ipv4 ? IPV4_LEN : IPV6_LEN);

	if (ipv4) {
		ip[0] = RTE_IPV4_VHL_DEF;
		roce_store16(ip + 2, IPV4_LEN + payload_length);
		ip[8] = UINT8_MAX;
		ip[9] = protocol;
		memcpy(ip + 12, from.raw + 12, 4);
		memcpy(ip + 16, to.raw + 12, 4);
	} else {
		ip[0] = 0x60;
		roce_store16(ip + 4, payload_length);
		ip[6] = protocol;
		ip[7] = UINT8_MAX;
		memcpy(ip + 8, &from, sizeof(from));
		memcpy(ip + 24, &to, sizeof(to));
	}
}

static void
store_checksum(uint8_t *at, const uint8_t *bytes, size_t length, uint32_t sum)
{
	roce_store16(at, 0);
	sum += rte_be_to_cpu_16(rte_raw_cksum(bytes, length));
	while (sum > UINT16_MAX)
		sum = (sum >> 16) + (sum & UINT16_MAX);
	roce_store16(at, ~sum);
}

static void
repair_checksums(struct frame *frame)
{
	uint8_t *ip = frame->bytes + ETHER_LEN;
	uint16_t type = roce_load16(frame->bytes + 12);
	struct roce_packet packet;

	if (type == RTE_ETHER_TYPE_IPV4 && frame->length >= ETHER_LEN + IPV4_LEN + 4) {
		size_t rest = frame->length - ETHER_LEN - IPV4_LEN;

		store_checksum(ip + 10, ip, IPV4_LEN, 0);
		if (ip[9] == IPPROTO_ICMP || ip[9] == IPPROTO_IGMP)
			store_checksum(ip + IPV4_LEN + 2, ip + IPV4_LEN, rest, 0);
	} else if (type == RTE_ETHER_TYPE_IPV6 && frame->length >= ETHER_LEN + IPV6_LEN + 4 &&
		   ip[6] == IPPROTO_ICMPV6) {
		size_t rest = frame->length - ETHER_LEN - IPV6_LEN;

		store_checksum(ip + IPV6_LEN + 2, ip + 8, 32 + rest, rest + IPPROTO_ICMPV6);
	}
	if (roce_parse(frame->bytes, frame->length, &packet) == ROCE_PACKET) {
		const struct roce_icrc_job job = {packet.l3, packet.covered_len, packet.net};

		roce_icrc_store_burst(&job, 1);
	}
}

void
wire_flush(void)
{
	if (burst_length == 0)
		return;
	rte_pktmbuf_free_bulk(burst, rte_rdma_engine_input(rig.server.engine, burst, burst_length));
	burst_length = 0;
}

static struct rte_mbuf *
to_mbuf(const uint8_t *bytes, size_t length)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rig.pool);

	REQUIRE(mbuf != NULL);
	memcpy(rte_pktmbuf_append(mbuf, length), bytes, length);
	return mbuf;
}

static void
queue_frame(struct frame *frame, struct input *input)
{
	take_damage(input, frame->bytes, frame->length);
	repair_checksums(frame);

	uint8_t cut = take8(input);
	size_t head = cut > 128 ? RTE_MIN(frame->length, (size_t)cut - 128) : frame->length;
	struct rte_mbuf *mbuf = to_mbuf(frame->bytes, head);

	/* What follows the cut is a second segment, or is missing. */
	if (head < frame->length && cut % 4 != 0)
		rte_pktmbuf_chain(mbuf, to_mbuf(frame->bytes + head, frame->length - head));
	if (burst_length == BURST)
		wire_flush();
	burst[burst_length++] = mbuf;
}

static void
put_extended_headers(uint8_t *bth, enum victim_qp which, const struct packet *packet)
{
	const struct roce_opcode op = roce_opcodes[bth[0]];
	uint8_t *first = bth + sizeof(struct roce_bth), *eth = bth + op.eth_offset;

	if (op.kind == ROCE_KIND_UNKNOWN)
		return;
	if ((bth[0] & ROCE_SERVICE_MASK) == ROCE_UD) {
		roce_store32(first, which == QP_GSI ? RTE_RDMA_QP1_QKEY : VICTIM_QKEY);
		return;
	}
	if (op.kind == ROCE_KIND_FLUSH)
		eth[-1] = packet->detail;
	if ((bth[0] & ROCE_SERVICE_MASK) == ROCE_XRC && op.kind < ROCE_KIND_READ_RESPONSE)
		roce_store32(first, victim.xrc_srq_number);
	if (op.flags & ROCE_HAS_AETH)
		eth[0] = packet->detail;
	if (op.flags & ROCE_HAS_IETH)
		roce_store32(bth + op.header_len - ROCE_WORD_LEN, packet->rkey);
	if (op.flags & ROCE_HAS_RETH || op.kind == ROCE_KIND_ATOMIC) {
		roce_store64(eth, packet->address);
		roce_store32(eth + 8, packet->rkey);
		roce_store32(eth + 12, packet->length);
	}
}

void
wire_send(enum victim_qp which, const struct packet *packet, struct input *damage)
{
	size_t header =
		RTE_MAX((size_t)roce_opcodes[packet->opcode].header_len, sizeof(struct roce_bth));
	uint32_t pad = roce_pad_len(packet->payload);
	size_t udp_length = UDP_LEN + header + packet->payload + pad + ROCE_ICRC_LEN;
	bool to_group = victim_service(which) == ROCE_UD && packet->flags & PACKET_TO_GROUP;
	bool ipv6 = which == QP_RC_SRQ_IPV6 && !(packet->flags & PACKET_ALTERNATE_PATH);
	struct frame frame;

	frame.length = 0;
	put_ip(&frame,
	       to_group ? GROUP :
	       ipv6	? rig.server.ipv6 :
			  rig.server.ipv4,
	       IPPROTO_UDP, udp_length);
	if (packet->flags & PACKET_MARKED)
		frame.bytes[ETHER_LEN + 1] = ROCE_ECN_CONGESTED << (ipv6 ? 4 : 0);

	uint8_t *udp = append(&frame, udp_length), *bth = udp + UDP_LEN;

	roce_store16(udp + 2, ROCE_UDP_PORT);
	roce_store16(udp + 4, udp_length);
	bth[0] = packet->opcode;
	bth[1] = (packet->flags & PACKET_ARMED ? 0 : ROCE_BTH_MIGRATED) |
		 (packet->flags & PACKET_SOLICITED ? ROCE_BTH_SOLICITED : 0) |
		 pad << ROCE_BTH_PAD_SHIFT;
	roce_store16(bth + 2, RTE_RDMA_DEFAULT_PKEY);
	roce_store32(bth + 4,
		     to_group ? RTE_RDMA_MULTICAST_QPN : rte_rdma_qp_num(victim.qps[which]));
	roce_store32(bth + 8, (packet->psn & ROCE_24_BITS) |
				      (packet->flags & PACKET_QUIET ? 0 : ROCE_BTH_ACK_REQUEST));
	put_extended_headers(bth, which, packet);
	queue_frame(&frame, damage);
}

void
wire_send_corrupt(enum victim_qp which, const struct packet *packet)
{
	wire_send(which, packet, &(struct input){0});

	struct rte_mbuf *frame = burst[burst_length - 1];

	*rte_pktmbuf_mtod_offset(frame, uint8_t *, frame->data_len - 1) ^= 1;
}

static void
take_other_frame(struct frame *frame, struct input *input)
{
	static const uint8_t arp[] = {0,   1, 8, 0, 6, 4, 0, 1, 2, 0, 0,   0, 0, 7,
				      192, 0, 2, 7, 0, 0, 0, 0, 0, 0, 192, 0, 2, 1};
	uint8_t choice = take8(input), length = take8(input) % 128;
	union rte_rdma_gid target;

	switch (choice % 7) {
	case 0:
		put_ether(frame, rig.server.port_attr.mac, RTE_ETHER_TYPE_ARP);
		memcpy(append(frame, sizeof(arp)), arp, sizeof(arp));
		return;
	case 1:
		put_ip(frame, choice & 8 ? GROUP : rig.server.ipv4, choice / 16 + 1, length);
		break;
	case 2:
		put_ip(frame, rig.server.ipv6, choice & 8 ? take8(input) : IPPROTO_ICMPV6, length);
		break;
	case 3:
		/* A solicitation or an advertisement of our address, with any options. */
		put_ip(frame, rig.server.ipv6, IPPROTO_ICMPV6, 24 + length);
		append(frame, 8)[0] = choice & 8 ? 135 : 136;
		target = test_gid(choice & 16 ? rig.server.ipv6 : STRANGER_IPV6);
		memcpy(append(frame, sizeof(target)), &target, sizeof(target));
		break;
	case 4:
		/* A query for group members, or an echo request. */
		put_ip(frame, choice & 8 ? GROUP : rig.server.ipv4,
		       choice & 16 ? IPPROTO_ICMP : IPPROTO_IGMP, 8 + length);
		append(frame, 8)[0] = choice & 16 ? 8 : 0x11;
		break;
	case 5:
		put_ip(frame, rig.server.ipv6, IPPROTO_ICMPV6, 24 + length);
		roce_store32(frame->bytes + ETHER_LEN + 8, LINK_LOCAL_PREFIX);
		append(frame, 24)[0] = choice & 16 ? 128 : 130;
		break;
	default:
		put_ether(frame, rig.server.port_attr.mac, take16(input));
	}
	take_bytes(input, append(frame, length), length);
}

void
wire_send_other(struct input *input)
{
	struct frame frame;

	frame.length = 0;
	take_other_frame(&frame, input);
	queue_frame(&frame, input);
}
