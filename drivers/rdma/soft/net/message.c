/* SPDX-License-Identifier: BSD-3-Clause */

#include "net/message.h"

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip_icmp.h>

#include <rte_arp.h>
#include <rte_ip.h>

#define VLAN_ID_MASK 0xfff
#define IPV4_FRAGMENT_BITS (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)
#define HOP_LIMIT_DEFAULT 64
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
#define RECORD_IS_EXCLUDE 2
#define RECORD_TO_INCLUDE 3
#define RECORD_TO_EXCLUDE 4

static uint16_t
read_be16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

static uint8_t *
write_be16(uint8_t *bytes, uint16_t value)
{
	bytes[0] = value >> 8;
	bytes[1] = value & 0xff;
	return bytes + 2;
}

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

/* The Internet checksum of bytes that may lie at any address; 0 if they hold a right one. */
static uint16_t
checksum(uint32_t sum, const uint8_t *bytes, uint32_t length)
{
	for (uint32_t i = 0; i < length; i++)
		sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
	while (sum > 0xffff)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum & 0xffff;
}

static uint16_t
icmp6_checksum(const struct net_message *message, const uint8_t *icmp, uint32_t length)
{
	uint32_t sum = IPPROTO_ICMPV6 + length;

	for (unsigned int i = 0; i < sizeof(message->from); i += 2)
		sum += read_be16(&message->from.raw[i]) + read_be16(&message->to.raw[i]);
	return checksum(sum, icmp, length);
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
	    total < header + ICMP_MINLEN || checksum(0, bytes, header) != 0)
		return NET_MALFORMED;
	body = bytes + header;
	if (body[0] != (ip.next_proto_id == IPPROTO_ICMP ? ICMP_ECHO : IGMP_MEMBERSHIP_QUERY))
		return NET_OTHER;
	if (checksum(0, body, total - header) != 0)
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
	uint16_t code = read_be16(icmp + 4);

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
	if (left < ICMP_MINLEN || icmp6_checksum(message, body, left) != 0 ||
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
	if (read_be16(frame + offset - 2) == RTE_ETHER_TYPE_VLAN) {
		if (read_be16(frame + offset) & VLAN_ID_MASK)
			message->vlan = read_be16(frame + offset) & VLAN_ID_MASK;
		offset += RTE_VLAN_HLEN;
	}
	switch (read_be16(frame + offset - 2)) {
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
	if (tci >= 0)
		frame = write_be16(write_be16(frame, RTE_ETHER_TYPE_VLAN), tci);
	return write_be16(frame, ether_type);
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

static uint8_t *
write_ipv4(const struct net_message *message, uint8_t *bytes)
{
	static const uint8_t router_alert[] = {IPOPT_RA, 4, 0, 0};
	bool report = is_report(message);
	uint32_t header = sizeof(struct rte_ipv4_hdr) + (report ? sizeof(router_alert) : 0);
	uint32_t length = write_body(message, true, bytes + header);
	struct rte_ipv4_hdr ip = {
		.version_ihl = 0x40 | header / 4,
		.type_of_service = report ? TOS_NETWORK_CONTROL : 0,
		.total_length = rte_cpu_to_be_16(header + length),
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = report ? 1 : HOP_LIMIT_DEFAULT,
		.next_proto_id = report ? IPPROTO_IGMP : IPPROTO_ICMP,
	};

	memcpy(&ip.src_addr, &message->from.raw[12], 4);
	memcpy(&ip.dst_addr, &message->to.raw[12], 4);
	memcpy(mempcpy(bytes, &ip, sizeof(ip)), router_alert, header - sizeof(ip));
	write_be16(bytes + offsetof(struct rte_ipv4_hdr, hdr_checksum), checksum(0, bytes, header));
	write_be16(bytes + header + 2, checksum(0, bytes + header, length));
	return bytes + header + length;
}

static uint8_t *
write_ipv6(const struct net_message *message, uint8_t *bytes)
{
	static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0};
	bool report = is_report(message);
	uint32_t options = report ? sizeof(router_alert) : 0;
	uint8_t *body = bytes + sizeof(struct rte_ipv6_hdr) + options;
	uint32_t length = write_body(message, false, body);
	struct rte_ipv6_hdr ip = {
		.vtc_flow = RTE_BE32(6u << 28),
		.payload_len = rte_cpu_to_be_16(options + length),
		.proto = report ? IPPROTO_HOPOPTS : IPPROTO_ICMPV6,
		.hop_limits = report ? 1 : HOP_LIMIT_ON_LINK,
	};

	if (message->kind == NET_ECHO)
		ip.hop_limits = HOP_LIMIT_DEFAULT;
	memcpy(&ip.src_addr, &message->from, sizeof(message->from));
	memcpy(&ip.dst_addr, &message->to, sizeof(message->to));
	memcpy(mempcpy(bytes, &ip, sizeof(ip)), router_alert, options);
	write_be16(body + 2, icmp6_checksum(message, body, length));
	return body + length;
}

static void
address_report(struct net_message *report, bool ipv4)
{
	static const uint8_t all_routers = 2, all_new_routers = 0x16;

	if (!report->old_version)
		report->to = link_group(ipv4, all_new_routers);
	else if (report->kind == NET_LEAVE)
		report->to = link_group(ipv4, all_routers);
	else
		report->to = report->subject;
	report->to_mac = net_multicast_mac(&report->to);
}

uint32_t
net_message_write(const struct net_message *given, uint8_t *frame)
{
	struct net_message message = *given;
	bool ipv4 = rte_rdma_gid_is_ipv4(&message.from);
	bool arp = ipv4 && (message.kind == NET_SOLICIT || message.kind == NET_ADVERT);
	uint16_t type = ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6;
	uint8_t *end;

	if (is_report(&message))
		address_report(&message, ipv4);
	memset(frame, 0, NET_MESSAGE_MAX);
	end = net_write_ethernet(frame, &message.to_mac, &message.from_mac,
				 message.vlan == RTE_RDMA_NO_VLAN ? -1 : message.vlan,
				 arp ? RTE_ETHER_TYPE_ARP : type);
	end = (arp ? write_arp : ipv4 ? write_ipv4 : write_ipv6)(&message, end);
	return RTE_MAX(end - frame, RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN);
}
