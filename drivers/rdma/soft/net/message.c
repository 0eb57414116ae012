/* SPDX-License-Identifier: BSD-3-Clause */

#include "net/message.h"

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip_icmp.h>

#include <rte_arp.h>
#include <rte_ip.h>

#include <roce_wire.h>

#define IPV4_FRAGMENT_BITS (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)
#define HOP_LIMIT_ON_LINK 255 /* Proves that no router has passed the message on. */
#define TOS_NETWORK_CONTROL 0xc0

#define ICMP_HEADER_LEN 4
#define ND_TARGET_OFFSET 8
#define ND_OPTIONS_OFFSET 24
#define ND_OPTION_UNIT 8
#define ND_SOLICITED 0x40
#define ND_OVERRIDE 0x20
#define MLD_GROUP_OFFSET 8
#define MLD1_LEN 24
#define MLD2_REPORT 143
#define IGMP3_REPORT 0x22
#define IGMP1_DELAY_MS 10000
#define ALL_ROUTERS 2
#define ALL_NEW_ROUTERS 0x16
#define RECORD_IS_EXCLUDE 2
#define RECORD_TO_INCLUDE 3
#define RECORD_TO_EXCLUDE 4

static union rte_rdma_gid
ipv4_address(const void *four_bytes)
{
	union rte_rdma_gid address = {.raw = {[10] = 0xff, 0xff}};

	memcpy(&address.raw[12], four_bytes, 4);
	return address;
}

bool
net_is_unspecified(const union rte_rdma_gid *address)
{
	static const union rte_rdma_gid any_ipv4 = {.raw = {[10] = 0xff, 0xff}};

	return rte_rdma_is_zero_gid(address) || net_same_address(address, &any_ipv4);
}

union rte_rdma_gid
net_link_local(const struct rte_ether_addr *mac)
{
	const uint8_t *b = mac->addr_bytes;

	return (union rte_rdma_gid){
		.raw = {0xfe, 0x80, [8] = b[0] ^ 2, b[1], b[2], 0xff, 0xfe, b[3], b[4], b[5]}};
}

union rte_rdma_gid
net_solicited_node(const union rte_rdma_gid *address)
{
	const uint8_t *b = address->raw;

	return (union rte_rdma_gid){.raw = {0xff, 2, [11] = 1, 0xff, b[13], b[14], b[15]}};
}

/* A well-known group of the link: 224.0.0.number or ff02::number. */
static union rte_rdma_gid
link_group(bool ipv4, uint8_t number)
{
	return ipv4 ? ipv4_address((uint8_t[]){224, 0, 0, number}) :
		      (union rte_rdma_gid){.raw = {0xff, 2, [15] = number}};
}

union rte_rdma_gid
net_all_hosts(bool ipv4)
{
	return link_group(ipv4, 1);
}

struct rte_ether_addr
net_multicast_mac(const union rte_rdma_gid *group)
{
	const uint8_t *b = group->raw;

	if (rte_rdma_gid_is_ipv4(group))
		return (struct rte_ether_addr){{0x01, 0x00, 0x5e, b[13] & 0x7f, b[14], b[15]}};
	return (struct rte_ether_addr){{0x33, 0x33, b[12], b[13], b[14], b[15]}};
}

static uint16_t
icmp6_sum(const struct net_message *message, const uint8_t *icmp, uint16_t length)
{
	const uint16_t parts[] = {rte_raw_cksum(&message->from, sizeof(message->from)),
				  rte_raw_cksum(&message->to, sizeof(message->to)),
				  rte_cpu_to_be_16(length), RTE_BE16(IPPROTO_ICMPV6),
				  rte_raw_cksum(icmp, length)};

	return rte_raw_cksum(parts, sizeof(parts));
}

static enum net_message_kind
read_arp(const uint8_t *bytes, uint32_t length, struct net_message *message)
{
	struct rte_arp_hdr arp;

	if (length < sizeof(arp))
		return NET_MALFORMED;
	memcpy(&arp, bytes, sizeof(arp));
	if (arp.arp_hardware != RTE_BE16(RTE_ARP_HRD_ETHER) ||
	    arp.arp_protocol != RTE_BE16(RTE_ETHER_TYPE_IPV4))
		return NET_OTHER;
	if (arp.arp_hlen != RTE_ETHER_ADDR_LEN || arp.arp_plen != 4 ||
	    !rte_is_valid_assigned_ether_addr(&arp.arp_data.arp_sha))
		return NET_MALFORMED;
	message->from = ipv4_address(&arp.arp_data.arp_sip);
	message->to = ipv4_address(&arp.arp_data.arp_tip);
	message->link_address = arp.arp_data.arp_sha;
	message->has_link_address = message->overrides = true;
	if (arp.arp_opcode == RTE_BE16(RTE_ARP_OP_REQUEST)) {
		message->subject = message->to;
		return NET_SOLICIT;
	}
	message->subject = message->from;
	message->solicited = rte_is_unicast_ether_addr(&message->to_mac);
	return arp.arp_opcode == RTE_BE16(RTE_ARP_OP_REPLY) ? NET_ADVERT : NET_OTHER;
}

static enum net_message_kind
read_echo(const uint8_t *icmp, uint32_t length, struct net_message *message)
{
	message->echo = icmp + ICMP_HEADER_LEN;
	message->echo_length = length - ICMP_HEADER_LEN;
	return NET_ECHO;
}

/* From the top bit on, a delay is a floating-point number with a three-bit exponent. */
static uint32_t
decode_delay(uint32_t code, unsigned int mantissa_bits)
{
	uint32_t hidden_bit = 1u << mantissa_bits;

	if (code < hidden_bit << 3)
		return code;
	return (hidden_bit | (code & (hidden_bit - 1))) << ((code >> mantissa_bits & 7) + 3);
}

static enum net_message_kind
read_igmp_query(const uint8_t *igmp, uint32_t length, struct net_message *message)
{
	message->subject = ipv4_address(igmp + 4);
	message->old_version = length == IGMP_MINLEN;
	if (!message->old_version)
		message->max_delay_ms = 100 * decode_delay(igmp[1], 4);
	else
		message->max_delay_ms = igmp[1] == 0 ? IGMP1_DELAY_MS : 100 * igmp[1];
	return NET_QUERY;
}

static enum net_message_kind
read_ipv4(const uint8_t *bytes, uint32_t length, struct net_message *message)
{
	struct rte_ipv4_hdr ip;
	uint32_t header, total;
	const uint8_t *body;

	if (length < sizeof(ip))
		return NET_OTHER;
	memcpy(&ip, bytes, sizeof(ip));
	if ((ip.next_proto_id != IPPROTO_ICMP && ip.next_proto_id != IPPROTO_IGMP) ||
	    (ip.fragment_offset & RTE_BE16(IPV4_FRAGMENT_BITS)))
		return NET_OTHER;
	header = rte_ipv4_hdr_len(&ip);
	total = rte_be_to_cpu_16(ip.total_length);
	if (ip.version_ihl >> 4 != 4 || header < sizeof(ip) || total > length ||
	    total < header + ICMP_MINLEN || rte_raw_cksum(bytes, header) != UINT16_MAX)
		return NET_MALFORMED;
	body = bytes + header;
	if (body[0] != (ip.next_proto_id == IPPROTO_ICMP ? ICMP_ECHO : IGMP_MEMBERSHIP_QUERY))
		return NET_OTHER;
	if (rte_raw_cksum(body, total - header) != UINT16_MAX)
		return NET_MALFORMED;
	message->from = ipv4_address(&ip.src_addr);
	message->to = ipv4_address(&ip.dst_addr);
	return (ip.next_proto_id == IPPROTO_ICMP ? read_echo :
						   read_igmp_query)(body, total - header, message);
}

static bool
read_nd_options(const uint8_t *option, uint32_t length, uint8_t wanted, struct net_message *message)
{
	while (length > 0) {
		uint32_t size = length < 2 ? 0 : option[1] * ND_OPTION_UNIT;

		if (size == 0 || size > length)
			return false;
		if (option[0] == wanted) {
			memcpy(&message->link_address, option + 2, RTE_ETHER_ADDR_LEN);
			message->has_link_address = true;
			if (!rte_is_valid_assigned_ether_addr(&message->link_address))
				return false;
		}
		option += size;
		length -= size;
	}
	return true;
}

static enum net_message_kind
read_discovery(const uint8_t *icmp, uint32_t length, struct net_message *message)
{
	bool asks = icmp[0] == ND_NEIGHBOR_SOLICIT;

	if (length < ND_OPTIONS_OFFSET || icmp[1] != 0 ||
	    !read_nd_options(icmp + ND_OPTIONS_OFFSET, length - ND_OPTIONS_OFFSET,
			     asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR, message))
		return NET_MALFORMED;
	memcpy(&message->subject, icmp + ND_TARGET_OFFSET, sizeof(message->subject));
	if (rte_rdma_gid_is_multicast(&message->subject) || rte_rdma_gid_is_ipv4(&message->subject))
		return NET_MALFORMED;
	message->overrides = asks || (icmp[4] & ND_OVERRIDE);
	message->solicited = !asks && (icmp[4] & ND_SOLICITED);
	if (message->solicited && rte_rdma_gid_is_multicast(&message->to))
		return NET_MALFORMED;
	return asks ? NET_SOLICIT : NET_ADVERT;
}

static enum net_message_kind
read_mld_query(const uint8_t *icmp, uint32_t length, struct net_message *message)
{
	uint16_t code = roce_load16(icmp + 4);

	if (length < MLD1_LEN || !rte_rdma_gid_is_link_local(&message->from))
		return NET_MALFORMED;
	memcpy(&message->subject, icmp + MLD_GROUP_OFFSET, sizeof(message->subject));
	message->old_version = length == MLD1_LEN;
	message->max_delay_ms = message->old_version ? code : decode_delay(code, 12);
	return NET_QUERY;
}

static enum net_message_kind
read_ipv6(const uint8_t *bytes, uint32_t length, struct net_message *message)
{
	const uint8_t *body = bytes + sizeof(struct rte_ipv6_hdr);
	struct rte_ipv6_hdr ip;
	uint32_t left;

	if (length < sizeof(ip))
		return NET_OTHER;
	memcpy(&ip, bytes, sizeof(ip));
	left = rte_be_to_cpu_16(ip.payload_len);
	if (left > length - sizeof(ip) || bytes[0] >> 4 != 6)
		return ip.proto == IPPROTO_ICMPV6 ? NET_MALFORMED : NET_OTHER;
	if (ip.proto == IPPROTO_HOPOPTS && left >= 8 && left >= 8u + 8 * body[1]) {
		ip.proto = body[0];
		left -= 8 + 8 * body[1];
		body += 8 + 8 * body[1];
	}
	if (ip.proto != IPPROTO_ICMPV6)
		return NET_OTHER;
	memcpy(&message->from, &ip.src_addr, sizeof(message->from));
	memcpy(&message->to, &ip.dst_addr, sizeof(message->to));
	if (left < ICMP_MINLEN || icmp6_sum(message, body, left) != UINT16_MAX ||
	    rte_rdma_gid_is_ipv4(&message->from) || rte_rdma_gid_is_ipv4(&message->to))
		return NET_MALFORMED;
	switch (body[0]) {
	case ICMP6_ECHO_REQUEST:
		return read_echo(body, left, message);
	case ND_NEIGHBOR_SOLICIT:
	case ND_NEIGHBOR_ADVERT:
		return ip.hop_limits == HOP_LIMIT_ON_LINK ? read_discovery(body, left, message) :
							    NET_MALFORMED;
	case MLD_LISTENER_QUERY:
		return read_mld_query(body, left, message);
	default:
		return NET_OTHER;
	}
}

void
net_message_read(const uint8_t *frame, uint32_t length, struct net_message *message)
{
	uint32_t offset = RTE_ETHER_HDR_LEN;

	*message = (struct net_message){.kind = NET_OTHER, .vlan = RTE_RDMA_NO_VLAN};
	if (length < RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN)
		return;
	memcpy(&message->to_mac, frame, RTE_ETHER_ADDR_LEN);
	memcpy(&message->from_mac, frame + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
	if (roce_load16(frame + offset - 2) == RTE_ETHER_TYPE_VLAN) {
		message->vlan = net_vlan_of_tag(roce_load16(frame + offset));
		offset += RTE_VLAN_HLEN;
	}
	switch (roce_load16(frame + offset - 2)) {
	case RTE_ETHER_TYPE_ARP:
		message->kind = read_arp(frame + offset, length - offset, message);
		break;
	case RTE_ETHER_TYPE_IPV4:
		message->kind = read_ipv4(frame + offset, length - offset, message);
		break;
	case RTE_ETHER_TYPE_IPV6:
		message->kind = read_ipv6(frame + offset, length - offset, message);
		break;
	default:
		return;
	}
	if (message->kind != NET_OTHER && (rte_rdma_gid_is_multicast(&message->from) ||
					   rte_is_multicast_ether_addr(&message->from_mac)))
		message->kind = NET_MALFORMED;
}

uint8_t *
net_write_ethernet(uint8_t *frame, const struct rte_ether_addr *to,
		   const struct rte_ether_addr *from, int tci, uint16_t ether_type)
{
	frame = mempcpy(mempcpy(frame, to, sizeof(*to)), from, sizeof(*from));
	if (tci >= 0) {
		roce_store32(frame, (uint32_t)RTE_ETHER_TYPE_VLAN << 16 | tci);
		frame += RTE_VLAN_HLEN;
	}
	roce_store16(frame, ether_type);
	return frame + RTE_ETHER_TYPE_LEN;
}

static uint8_t *
write_arp(const struct net_message *message, uint8_t *bytes)
{
	bool asks = message->kind == NET_SOLICIT;
	struct rte_arp_hdr arp = {
		.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
		.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
		.arp_hlen = RTE_ETHER_ADDR_LEN,
		.arp_plen = 4,
		.arp_opcode = rte_cpu_to_be_16(asks ? RTE_ARP_OP_REQUEST : RTE_ARP_OP_REPLY),
		.arp_data.arp_sha = message->from_mac,
	};

	if (!asks)
		arp.arp_data.arp_tha = message->to_mac;
	memcpy(&arp.arp_data.arp_sip, &message->from.raw[12], 4);
	memcpy(&arp.arp_data.arp_tip, &(asks ? &message->subject : &message->to)->raw[12], 4);
	return mempcpy(bytes, &arp, sizeof(arp));
}

static uint8_t *
write_discovery(const struct net_message *message, uint8_t *icmp)
{
	bool asks = message->kind == NET_SOLICIT;
	uint8_t *option = icmp + ND_OPTIONS_OFFSET;

	icmp[0] = asks ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT;
	if (!asks)
		icmp[4] = ND_OVERRIDE | (message->solicited ? ND_SOLICITED : 0);
	memcpy(icmp + ND_TARGET_OFFSET, &message->subject, sizeof(message->subject));
	option[0] = asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR;
	option[1] = 1;
	return mempcpy(option + 2, &message->from_mac, RTE_ETHER_ADDR_LEN);
}

static uint8_t *
write_report(const struct net_message *message, bool ipv4, uint8_t *body)
{
	const uint8_t *group = &message->subject.raw[ipv4 ? 12 : 0];
	bool leaves = message->kind == NET_LEAVE;

	if (message->old_version && ipv4) {
		body[0] = leaves ? IGMP_V2_LEAVE_GROUP : IGMP_V2_MEMBERSHIP_REPORT;
		return mempcpy(body + 4, group, 4);
	}
	if (message->old_version) {
		body[0] = leaves ? MLD_LISTENER_REDUCTION : MLD_LISTENER_REPORT;
		return mempcpy(body + MLD_GROUP_OFFSET, group, 16);
	}
	/* One record with no sources: to exclude none is to hear all. */
	body[0] = ipv4 ? IGMP3_REPORT : MLD2_REPORT;
	body[7] = 1;
	body[8] = message->kind == NET_JOIN ? RECORD_TO_EXCLUDE : RECORD_IS_EXCLUDE;
	if (leaves)
		body[8] = RECORD_TO_INCLUDE;
	return mempcpy(body + 12, group, ipv4 ? 4 : 16);
}

static bool
is_report(const struct net_message *message)
{
	return message->kind >= NET_JOIN;
}

static uint32_t
write_body(const struct net_message *message, bool ipv4, uint8_t *body)
{
	if (is_report(message))
		return write_report(message, ipv4, body) - body;
	if (message->kind != NET_ECHO)
		return write_discovery(message, body) - body;
	body[0] = ipv4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	memcpy(body + ICMP_HEADER_LEN, message->echo, message->echo_length);
	return ICMP_HEADER_LEN + message->echo_length;
}

uint8_t *
net_write_ip(uint8_t *bytes, bool ipv4, const struct net_ip *ip)
{
	if (ipv4) {
		bytes[0] = RTE_IPV4_VHL_DEF;
		bytes[1] = ip->traffic_class;
		roce_store16(bytes + 6, RTE_IPV4_HDR_DF_FLAG);
		bytes[8] = ip->hop_limit;
		bytes[9] = ip->protocol;
		return mempcpy(mempcpy(bytes + 12, &ip->from->raw[12], 4), &ip->to->raw[12], 4);
	}
	roce_store32(bytes, 6u << 28 | (uint32_t)ip->traffic_class << 20 |
				    (ip->flow_label & RTE_IPV6_HDR_FL_MASK));
	bytes[6] = ip->protocol;
	bytes[7] = ip->hop_limit;
	return mempcpy(mempcpy(bytes + 8, ip->from, sizeof(*ip->from)), ip->to, sizeof(*ip->to));
}

static void
store_checksum(uint8_t *field, uint16_t sum)
{
	roce_store16(field, ~rte_be_to_cpu_16(sum));
}

static uint8_t *
write_ipv4(const struct net_message *message, uint8_t *bytes)
{
	static const uint8_t router_alert[] = {IPOPT_RA, 4, 0, 0};
	bool report = is_report(message);
	const struct net_ip ip = {&message->from, &message->to,
				  report ? IPPROTO_IGMP : IPPROTO_ICMP, report ? 1 : NET_HOP_LIMIT,
				  report ? TOS_NETWORK_CONTROL : 0};
	uint8_t *body = mempcpy(net_write_ip(bytes, true, &ip), router_alert,
				report ? sizeof(router_alert) : 0);
	uint32_t header = body - bytes, length = write_body(message, true, body);

	bytes[0] = 0x40 | header / 4;
	roce_store16(bytes + offsetof(struct rte_ipv4_hdr, total_length), header + length);
	store_checksum(bytes + offsetof(struct rte_ipv4_hdr, hdr_checksum),
		       rte_raw_cksum(bytes, header));
	store_checksum(body + 2, rte_raw_cksum(body, length));
	return body + length;
}

static uint8_t *
write_ipv6(const struct net_message *message, uint8_t *bytes)
{
	static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0};
	bool report = is_report(message);
	const struct net_ip ip = {&message->from, &message->to,
				  report ? IPPROTO_HOPOPTS : IPPROTO_ICMPV6,
				  report		    ? 1 :
				  message->kind == NET_ECHO ? NET_HOP_LIMIT :
							      HOP_LIMIT_ON_LINK};
	uint32_t options = report ? sizeof(router_alert) : 0;
	uint8_t *body = mempcpy(net_write_ip(bytes, false, &ip), router_alert, options);
	uint32_t length = write_body(message, false, body);

	roce_store16(bytes + offsetof(struct rte_ipv6_hdr, payload_len), options + length);
	store_checksum(body + 2, icmp6_sum(message, body, length));
	return body + length;
}

static union rte_rdma_gid
report_destination(const struct net_message *report, bool ipv4)
{
	if (!report->old_version)
		return link_group(ipv4, ALL_NEW_ROUTERS);
	return report->kind == NET_LEAVE ? link_group(ipv4, ALL_ROUTERS) : report->subject;
}

uint32_t
net_message_write(const struct net_message *given, uint8_t *frame)
{
	struct net_message message = *given;
	bool ipv4 = rte_rdma_gid_is_ipv4(&message.from);
	bool arp = ipv4 && (message.kind == NET_SOLICIT || message.kind == NET_ADVERT);
	uint16_t type = ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6;
	uint8_t *end;

	if (is_report(&message)) {
		message.to = report_destination(&message, ipv4);
		message.to_mac = net_multicast_mac(&message.to);
	}
	memset(frame, 0, NET_MESSAGE_MAX);
	end = net_write_ethernet(frame, &message.to_mac, &message.from_mac,
				 message.vlan == RTE_RDMA_NO_VLAN ? -1 : message.vlan,
				 arp ? RTE_ETHER_TYPE_ARP : type);
	end = (arp ? write_arp : ipv4 ? write_ipv4 : write_ipv6)(&message, end);
	return RTE_MAX(end - frame, RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN);
}
