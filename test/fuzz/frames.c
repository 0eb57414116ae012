/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Received frames, among posts, control calls and time. A frame starts out right in all that
 * cannot be guessed (addresses, QP number, keys), is then damaged, and gets valid checksums last.
 */

#include <netinet/in.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <roce_wire.h>

#include "frames.h"

#define MAX_STEPS 128
#define BURST 16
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
static uint32_t next_psn[NB_QPS][2]; /* Of requests and of responses. */

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	open_rig_until_exit(argc, argv);
	victim_open();
	return 0;
}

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

static void
put_ip(struct frame *frame, const char *destination, uint8_t protocol, size_t payload_length)
{
	static const uint8_t group_mac[6] = {0x01, 0x00, 0x5e, 0x40, 0x00, 0x02};
	const union rte_rdma_gid to = gid_of(destination);
	bool ipv4 = rte_rdma_gid_is_ipv4(&to);
	const union rte_rdma_gid from = gid_of(ipv4 ? STRANGER : STRANGER_IPV6);

	put_ether(frame, rte_rdma_gid_is_multicast(&to) ? group_mac : rig.server.mac,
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
	for (size_t i = 0; i < length; i++)
		sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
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
	if (roce_parse_any(frame->bytes, frame->length, &packet) == ROCE_PACKET) {
		const struct roce_icrc_job job = {packet.l3, packet.covered_len, packet.net};

		roce_icrc_seal_burst(&job, 1);
	}
}

static void
deliver_burst(void)
{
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
	burst[burst_length++] = mbuf;
	if (burst_length == BURST)
		deliver_burst();
}

/* Mostly lengths that fit a path MTU of 256. */
static uint32_t
take_length(struct input *input)
{
	uint8_t choice = take8(input);

	if (choice >= 248)
		return (uint32_t)take16(input) << (choice % 4 * 5);
	return choice < 128 ? choice % 8 * 256u : choice - 128u;
}

static uint8_t
take_syndrome(struct input *input)
{
	static const uint8_t usual[] = {ROCE_AETH_ACK_NO_CREDITS, ROCE_NAK_SEQUENCE, ROCE_AETH_ACK,
					ROCE_AETH_RNR | 1};
	uint8_t choice = take8(input);

	return choice < 192 ? usual[choice % RTE_DIM(usual)] : take8(input);
}

static void
put_extended_headers(uint8_t *bth, enum victim_qp which, struct input *input)
{
	const struct roce_opcode op = roce_opcodes[bth[0]];
	const struct region *region = &victim.regions[take8(input) % NB_REGIONS];
	uint8_t *first = bth + sizeof(struct roce_bth), *eth = bth + op.eth_offset;

	if ((bth[0] & ROCE_SERVICE_MASK) == ROCE_UD && op.kind != ROCE_KIND_UNKNOWN) {
		roce_store32(first, which == QP_GSI ? RTE_RDMA_QP1_QKEY : VICTIM_QKEY);
		return;
	}
	if (op.kind == ROCE_KIND_FLUSH)
		eth[-1] = take8(input);
	if ((bth[0] & ROCE_SERVICE_MASK) == ROCE_XRC && op.kind != ROCE_KIND_UNKNOWN &&
	    op.kind < ROCE_KIND_READ_RESPONSE)
		roce_store32(first, victim.xrc_srq_number);
	if (op.flags & ROCE_HAS_AETH)
		eth[0] = take_syndrome(input);
	if (op.flags & ROCE_HAS_IETH)
		roce_store32(bth + op.header_len - ROCE_WORD_LEN, region->rkey);
	if (op.flags & ROCE_HAS_RETH || op.kind == ROCE_KIND_ATOMIC) {
		roce_store64(eth, region->address + take8(input) * UINT64_C(24) - 24);
		roce_store32(eth + 8, region->rkey);
		roce_store32(eth + 12, take_length(input));
	}
}

static void
take_roce_frame(struct frame *frame, enum victim_qp which, struct input *input)
{
	static const uint8_t services[NB_QPS] = {
		[QP_UC] = ROCE_UC,	  [QP_UD] = ROCE_UD,	    [QP_UD_MBUF] = ROCE_UD,
		[QP_XRC_SEND] = ROCE_XRC, [QP_XRC_RECV] = ROCE_XRC, [QP_GSI] = ROCE_UD,
	};
	uint8_t opcode = take8(input), flags = take8(input);
	bool armed = opcode < ROCE_CNP && opcode & 0x40;

	if (opcode < ROCE_CNP)
		opcode = services[which] | (opcode & ~ROCE_SERVICE_MASK);

	const struct roce_opcode op = roce_opcodes[opcode];
	size_t header = RTE_MAX((size_t)op.header_len, sizeof(struct roce_bth));
	uint32_t payload = op.flags & ROCE_HAS_PAYLOAD || flags & 4 ? take_length(input) % 1400 : 0;
	size_t udp_length = UDP_LEN + header + payload + roce_pad_len(payload) + ROCE_ICRC_LEN;
	bool to_group = services[which] == ROCE_UD && flags & 8;
	uint32_t *psn = &next_psn[which][op.kind >= ROCE_KIND_READ_RESPONSE];

	put_ip(frame,
	       to_group		       ? GROUP :
	       which == QP_RC_SRQ_IPV6 ? rig.server.ipv6 :
					 rig.server.ipv4,
	       IPPROTO_UDP, udp_length);
	if (flags & 2)
		frame->bytes[ETHER_LEN + 1] = which == QP_RC_SRQ_IPV6 ? 0x30 : ROCE_ECN_CONGESTED;

	uint8_t *udp = append(frame, udp_length), *bth = udp + UDP_LEN;

	roce_store16(udp + 2, ROCE_UDP_PORT);
	roce_store16(udp + 4, udp_length);
	bth[0] = opcode;
	bth[1] = (armed ? 0 : ROCE_BTH_MIGRATED) | roce_pad_len(payload) << ROCE_BTH_PAD_SHIFT;
	roce_store16(bth + 2, RTE_RDMA_DEFAULT_PKEY);
	roce_store32(bth + 4,
		     to_group ? RTE_RDMA_MULTICAST_QPN : rte_rdma_qp_num(victim.qps[which]));
	/* In sequence, or a little before or after. */
	*psn += (int8_t)(flags & 0xf0) / 16;
	roce_store32(bth + 8, ((*psn)++ & ROCE_24_BITS) | (flags & 1 ? ROCE_BTH_ACK_REQUEST : 0));
	put_extended_headers(bth, which, input);
}

/* ARP, ICMP, neighbour discovery, IGMP, or anything at all. */
static void
take_other_frame(struct frame *frame, struct input *input)
{
	static const uint8_t arp[] = {0,   1, 8, 0, 6, 4, 0, 1, 2, 0, 0,   0, 0, 7,
				      192, 0, 2, 7, 0, 0, 0, 0, 0, 0, 192, 0, 2, 1};
	uint8_t choice = take8(input), length = take8(input) % 128;
	union rte_rdma_gid target;

	switch (choice % 7) {
	case 0:
		put_ether(frame, rig.server.mac, RTE_ETHER_TYPE_ARP);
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
		target = gid_of(choice & 16 ? rig.server.ipv6 : STRANGER_IPV6);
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
		put_ether(frame, rig.server.mac, take16(input));
	}
	take_bytes(input, append(frame, length), length);
}

/* While there is no QP1 the device answers this itself. */
static void
send_request(struct input *input)
{
	struct roce_cm_message request = stranger_request(1, 1);
	uint8_t mad[ROCE_MAD_SIZE];

	request.kind += take8(input) % (ROCE_CM_SIDR_REP - ROCE_CM_REQ + 1);
	roce_cm_encode(&request, mad);
	take_damage(input, mad, sizeof(mad));
	rig_forge_mad(&rig.server, STRANGER, mad);
}

static void
take_step(struct input *input)
{
	uint8_t step = take8(input), target = take8(input);
	enum victim_qp which = target % 16 % NB_QPS;
	struct frame frame;

	frame.length = 0;
	victim_use(which, target / 16);
	switch (step % 16) {
	case 0:
	case 1:
	case 2:
		victim_post_send(which, input);
		break;
	case 3:
	case 4:
		victim_post_receive(which, input);
		break;
	case 5:
		victim_control(which, input);
		break;
	case 6:
		rig.now += UINT64_C(1000) << take8(input) % 24;
		break;
	case 7:
		if (step & 0x10)
			send_request(input);
		else
			take_other_frame(&frame, input);
		break;
	default:
		take_roce_frame(&frame, which, input);
	}
	if (frame.length != 0)
		queue_frame(&frame, input);
	if (!(step & 0x80))
		deliver_burst();
	if (!(step & 0x40))
		victim_drain();
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = {data, size};

	for (int which = 0; which < NB_QPS; which++)
		next_psn[which][0] = next_psn[which][1] = FIRST_PSN;
	for (int steps = 0; input.size != 0 && steps < MAX_STEPS; steps++)
		take_step(&input);
	deliver_burst();
	victim_end_input();
	return 0;
}
