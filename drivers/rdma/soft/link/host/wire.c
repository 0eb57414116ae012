/* SPDX-License-Identifier: BSD-3-Clause */

/* RoCE v2 on a kernel interface, through a packet socket that sees nothing else. */

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/host/host.h"

#define BLOCK_SIZE (64u << 10)
#define NB_BLOCKS 64
#define FRAME_OVERHEAD 128 /* The kernel's header, and Ethernet's. */
#define SEND_BUFFER (4 << 20)
#define SEND_BATCH 64

/* One socket each, since the kernel lets a socket join only a few. */
struct host_group {
	union rte_rdma_gid gid;
	int socket;
};

/* Untagged RoCE v2 for this host: to our slot, to a group or to QP1, or to any QP number. */
static int
filter_frames(const struct host_link *host)
{
	enum {
		IPV6 = 15,
		UDP = 19,
		ACCEPT = 25,
		REJECT
	};
/* Jumps count from the next instruction. */
#define IF_EQUAL(at, value, yes, no) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, (yes) - (at)-1, (no) - (at)-1)
#define LOAD(size, offset) BPF_STMT(BPF_LD | (size) | BPF_ABS, (uint32_t)(offset))
	struct sock_filter code[] = {
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE),
		IF_EQUAL(1, PACKET_HOST, 3, 2),
		IF_EQUAL(2, PACKET_MULTICAST, 3, REJECT),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT),
		IF_EQUAL(4, 0, 7, 5),
		/* A tag with VLAN 0 carries only a priority. */
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 0xfff, REJECT - 7, 0),
		LOAD(BPF_H, 12),
		IF_EQUAL(8, ETH_P_IP, 9, IPV6),
		LOAD(BPF_B, ETH_HLEN),
		IF_EQUAL(10, 0x45, 11, REJECT),
		LOAD(BPF_B, ETH_HLEN + 9),
		IF_EQUAL(12, IPPROTO_UDP, 13, REJECT),
		BPF_STMT(BPF_LDX | BPF_IMM, ETH_HLEN + 20),
		BPF_STMT(BPF_JMP | BPF_JA, UDP - 15),
		[IPV6] = IF_EQUAL(IPV6, ETH_P_IPV6, 16, REJECT),
		LOAD(BPF_B, ETH_HLEN + 6),
		IF_EQUAL(17, IPPROTO_UDP, 18, REJECT),
		BPF_STMT(BPF_LDX | BPF_IMM, ETH_HLEN + 40),
		[UDP] = BPF_STMT(BPF_LD | BPF_H | BPF_IND, 2),
		IF_EQUAL(20, ROCE_UDP_PORT, 21, REJECT),
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, 8 + 5),
		IF_EQUAL(22, host->fabric.slot, ACCEPT, host->wire.foreign ? ACCEPT : 23),
		IF_EQUAL(23, 0, ACCEPT, 24),
		IF_EQUAL(24, HOST_SLOTS - 1, ACCEPT, REJECT),
		[ACCEPT] = BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
		[REJECT] = BPF_STMT(BPF_RET | BPF_K, 0),
	};

	return host_attach_filter(host->wire.socket, code, RTE_DIM(code));
}

void
host_wire_set_foreign(struct host_link *host, bool on)
{
	if (host->wire.foreign == on)
		return;
	host->wire.foreign = on;
	filter_frames(host);
}

/* The kernel sees our frames too, and would reply to each with "port unreachable". */
static int
open_sink(const struct host_link *host, bool ipv4)
{
	union rte_rdma_gid any = ipv4 ? host_gid_of_ipv4(&(uint32_t){0}) : (union rte_rdma_gid){0};
	struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sockaddr_storage address;
	int sink = host_udp_socket(host, &any, &address), on = 1;

	if (sink < 0)
		return -errno;
	setsockopt(sink, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	host_attach_filter(sink, &nothing, 1);
	if (!ipv4)
		setsockopt(sink, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (bind(sink, (struct sockaddr *)&address, sizeof(address)) == 0)
		return sink;
	close(sink);
	return -EADDRINUSE;
}

void
host_wire_tick(struct soft_link *link, bool changed)
{
	struct host_link *host = host_link_of(link);
	struct host_wire *wire = &host->wire;

	/* Whoever holds the port keeps the kernel quiet just as well, until they leave. */
	for (unsigned int i = 0; i < RTE_DIM(wire->sinks); i++)
		if (wire->sinks[i] == -EADDRINUSE)
			wire->sinks[i] = open_sink(host, i == 0);
	if (changed) {
		int error;

		link->up = soft_interface_is_running(wire->socket, host->ifname);
		/* An interface that went down leaves an error, which cuts every sleep short. */
		getsockopt(wire->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	}
}

static int
map_ring(struct host_link *host, uint32_t mtu)
{
	struct host_wire *wire = &host->wire;
	struct sockaddr_ll address = {.sll_family = AF_PACKET,
				      .sll_protocol = htons(ETH_P_ALL),
				      .sll_ifindex = host->ifindex};
	int version = TPACKET_V2, room = SEND_BUFFER, on = 1;
	struct tpacket_req layout;
	void *ring;

	wire->frame_size = RTE_ALIGN_CEIL(mtu + FRAME_OVERHEAD, RTE_CACHE_LINE_SIZE);
	layout = (struct tpacket_req){BLOCK_SIZE, NB_BLOCKS, wire->frame_size,
				      BLOCK_SIZE / wire->frame_size * NB_BLOCKS};
	setsockopt(wire->socket, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
	setsockopt(wire->socket, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on));
	if (filter_frames(host) != 0 ||
	    setsockopt(wire->socket, SOL_PACKET, PACKET_VERSION, &version, sizeof(version)) != 0 ||
	    setsockopt(wire->socket, SOL_PACKET, PACKET_RX_RING, &layout, sizeof(layout)) != 0)
		return -errno;
	ring = mmap(NULL, (size_t)BLOCK_SIZE * NB_BLOCKS, PROT_READ | PROT_WRITE, MAP_SHARED,
		    wire->socket, 0);
	if (ring == MAP_FAILED)
		return -errno;
	wire->ring = ring;
	return bind(wire->socket, (struct sockaddr *)&address, sizeof(address)) == 0 ? 0 : -errno;
}

int
host_wire_open(struct soft_link *link)
{
	struct host_link *host = host_link_of(link);
	struct host_wire *wire = &host->wire;
	struct ifreq request;
	int error;

	wire->sinks[0] = wire->sinks[1] = -EADDRINUSE;
	wire->socket = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (wire->socket < 0) {
		error = errno;
		HOST_LOG(ERR,
			 "iface=%s needs a packet socket, and so the capability CAP_NET_RAW: %s",
			 host->ifname, strerror(error));
		return -error;
	}
	if (soft_interface_ask(wire->socket, host->ifname, SIOCGIFHWADDR, &request) != 0 ||
	    request.ifr_hwaddr.sa_family != ARPHRD_ETHER) {
		HOST_LOG(ERR, "iface=%s is not an Ethernet interface", host->ifname);
		return -ENOTSUP;
	}
	if (soft_interface_ask(wire->socket, host->ifname, SIOCGIFMTU, &request) == 0)
		link->mtu = RTE_MIN(request.ifr_mtu, (int)link->mtu);
	error = map_ring(host, link->mtu);
	if (error != 0)
		HOST_LOG(ERR, "cannot receive on %s: %s", host->ifname, strerror(-error));
	else
		host_wire_tick(link, true);
	return error;
}

void
host_wire_close(struct host_wire *wire)
{
	if (wire->socket < 0)
		return;
	for (unsigned int i = 0; i < wire->nb_groups; i++)
		close(wire->groups[i].socket);
	free(wire->groups);
	for (unsigned int i = 0; i < RTE_DIM(wire->sinks); i++)
		if (wire->sinks[i] >= 0)
			close(wire->sinks[i]);
	if (wire->ring != NULL)
		munmap(wire->ring, (size_t)BLOCK_SIZE * NB_BLOCKS);
	close(wire->socket);
}

static struct tpacket2_hdr *
current_frame(const struct host_wire *wire)
{
	return (struct tpacket2_hdr *)(void *)(wire->ring + (size_t)wire->block * BLOCK_SIZE +
					       wire->offset);
}

const uint8_t *
host_wire_peek(struct host_wire *wire, uint16_t *length)
{
	const struct tpacket2_hdr *header = current_frame(wire);

	if (!(HOST_LOAD(header->tp_status) & TP_STATUS_USER))
		return NULL;
	*length = header->tp_snaplen;
	return (const uint8_t *)header + header->tp_mac;
}

void
host_wire_next(struct host_wire *wire)
{
	HOST_STORE(current_frame(wire)->tp_status, TP_STATUS_KERNEL);
	wire->offset += wire->frame_size;
	if (wire->offset + wire->frame_size > BLOCK_SIZE) {
		wire->offset = 0;
		wire->block = (wire->block + 1) % NB_BLOCKS;
	}
}

unsigned int
host_wire_send(struct host_wire *wire, struct rte_mbuf *const *frames, unsigned int n)
{
	struct mmsghdr messages[SEND_BATCH];
	struct iovec pieces[SEND_BATCH];
	int sent;

	n = RTE_MIN(n, (unsigned int)SEND_BATCH);
	for (unsigned int i = 0; i < n; i++) {
		pieces[i] =
			(struct iovec){rte_pktmbuf_mtod(frames[i], void *), frames[i]->data_len};
		messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &pieces[i], .msg_iovlen = 1}};
	}
	sent = sendmmsg(wire->socket, messages, n, MSG_DONTWAIT);
	if (sent >= 0)
		return sent;
	/* A full socket is worth waiting for; what the interface refuses is lost, as on a wire. */
	return errno == EAGAIN || errno == EINTR ? 0 : errno == ENETDOWN ? n : 1;
}

/* The kernel then programs the interface, and speaks IGMP and MLD for us. */
static int
join_group(struct host_link *host, const union rte_rdma_gid *gid)
{
	struct host_wire *wire = &host->wire;
	struct host_group *groups =
		reallocarray(wire->groups, wire->nb_groups + 1, sizeof(*groups));
	struct group_req request = {.gr_interface = host->ifindex};
	int level = rte_rdma_gid_is_ipv4(gid) ? IPPROTO_IP : IPPROTO_IPV6;
	int member, error;

	if (groups == NULL)
		return -ENOMEM;
	wire->groups = groups;
	member = host_udp_socket(host, gid, &request.gr_group);
	if (member >= 0 &&
	    setsockopt(member, level, MCAST_JOIN_GROUP, &request, sizeof(request)) == 0) {
		groups[wire->nb_groups++] = (struct host_group){*gid, member};
		return 0;
	}
	error = errno;
	if (member >= 0)
		close(member);
	HOST_LOG(ERR, "the kernel cannot join a group: %s", strerror(error));
	return -error;
}

int
host_wire_join(struct host_link *host, const union rte_rdma_gid *gid, bool on)
{
	struct host_wire *wire = &host->wire;

	if (on)
		return join_group(host, gid);
	for (unsigned int i = 0; i < wire->nb_groups; i++) {
		if (memcmp(&wire->groups[i].gid, gid, sizeof(*gid)) == 0) {
			close(wire->groups[i].socket);
			wire->groups[i] = wire->groups[--wire->nb_groups];
			break;
		}
	}
	return 0;
}
