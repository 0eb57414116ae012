/* SPDX-License-Identifier: BSD-3-Clause */

/* The kernel's routes and neighbours, and news of changes, by netlink. No call waits. */

#include <errno.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "link/host/host.h"

#define CACHE_SETS 256
#define CACHE_WAYS 4
#define MS UINT64_C(1000000)
#define ASK_AGAIN_NS (MS / 2)
#define PROMPT_AGAIN_NS (1000 * MS)
#define GIVE_UP_NS (4000 * MS)
#define FAILURE_LASTS_NS (1000 * MS)
#define MAX_NEWS_AT_ONCE 256
#define USABLE (NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP)

struct entry {
	union rte_rdma_gid sgid, dgid;
	uint64_t asked_at; /* 0 if it must be asked for again. */
	uint64_t prompted_at;
	uint64_t pending_since;
	int result;
	uint8_t mac[HOST_MAC_LEN];
};

struct host_neighbours {
	int socket;
	uint32_t ifindex;
	uint32_t sequence;
	char ifname[IF_NAMESIZE];
	struct entry cache[CACHE_SETS][CACHE_WAYS];
};

/* A request, and then its reply. */
union message {
	struct {
		struct nlmsghdr header;
		union {
			struct rtmsg route;
			struct ndmsg neighbour;
			struct nlmsgerr error;
		};
	};
	uint8_t bytes[4096];
};

static int
open_netlink(uint32_t groups)
{
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
	int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (netlink < 0 || bind(netlink, (struct sockaddr *)&address, sizeof(address)) == 0)
		return netlink;
	close(netlink);
	return -1;
}

int
host_watch_open(bool with_routes)
{
	return open_netlink(
		RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
		(with_routes ? RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_NEIGH : 0));
}

unsigned int
host_watch_read(int watch, uint32_t ifindex)
{
	unsigned int changes = 0;
	union message news;

	for (unsigned int i = 0; watch >= 0 && i < MAX_NEWS_AT_ONCE; i++) {
		ssize_t length = recv(watch, &news, sizeof(news), 0);

		if (length < 0 && errno != ENOBUFS)
			break;
		switch (length >= (ssize_t)NLMSG_LENGTH(sizeof(struct ndmsg)) ?
				news.header.nlmsg_type :
				NLMSG_OVERRUN) {
		case RTM_NEWNEIGH:
		case RTM_DELNEIGH:
			if ((uint32_t)news.neighbour.ndm_ifindex == ifindex)
				changes |= HOST_PATHS_CHANGED;
			break;
		case RTM_NEWROUTE:
		case RTM_DELROUTE:
			changes |= HOST_PATHS_CHANGED;
			break;
		default:
			changes |= HOST_ADDRESSES_CHANGED | HOST_PATHS_CHANGED;
		}
	}
	return changes;
}

struct host_neighbours *
host_neighbours_open(uint32_t ifindex, const char *ifname)
{
	struct host_neighbours *neighbours = calloc(1, sizeof(*neighbours));

	if (neighbours == NULL)
		return NULL;
	neighbours->ifindex = ifindex;
	snprintf(neighbours->ifname, sizeof(neighbours->ifname), "%s", ifname);
	neighbours->socket = open_netlink(0);
	if (neighbours->socket >= 0)
		return neighbours;
	free(neighbours);
	return NULL;
}

void
host_neighbours_close(struct host_neighbours *neighbours)
{
	if (neighbours != NULL)
		close(neighbours->socket);
	free(neighbours);
}

void
host_neighbours_forget(struct host_neighbours *neighbours)
{
	for (unsigned int set = 0; set < CACHE_SETS; set++)
		for (unsigned int way = 0; way < CACHE_WAYS; way++)
			neighbours->cache[set][way].asked_at = 0;
}

static void
begin(union message *message, uint16_t type, uint16_t flags, size_t body)
{
	memset(message, 0, NLMSG_SPACE(body));
	message->header.nlmsg_len = NLMSG_SPACE(body);
	message->header.nlmsg_type = type;
	message->header.nlmsg_flags = NLM_F_REQUEST | flags;
}

static void
put(union message *message, uint16_t type, const void *value, size_t length)
{
	struct rtattr *attribute = (void *)(message->bytes + message->header.nlmsg_len);

	attribute->rta_type = type;
	attribute->rta_len = RTA_LENGTH(length);
	memcpy(RTA_DATA(attribute), value, length);
	message->header.nlmsg_len += RTA_SPACE(length);
}

static void
put_address(union message *message, uint16_t type, const union rte_rdma_gid *gid)
{
	size_t skip = rte_rdma_gid_is_ipv4(gid) ? 12 : 0;

	put(message, type, gid->raw + skip, sizeof(*gid) - skip);
}

static uint8_t
family_of(const union rte_rdma_gid *gid)
{
	return rte_rdma_gid_is_ipv4(gid) ? AF_INET : AF_INET6;
}

/* The kernel has replied by the time that the request is sent. */
static int
ask(struct host_neighbours *neighbours, union message *message)
{
	message->header.nlmsg_seq = ++neighbours->sequence;
	if (send(neighbours->socket, message, message->header.nlmsg_len, 0) < 0)
		return -errno;
	do {
		ssize_t length = recv(neighbours->socket, message, sizeof(*message), 0);

		if (length < (ssize_t)sizeof(message->header) || length < message->header.nlmsg_len)
			return -EIO;
	} while (message->header.nlmsg_seq != neighbours->sequence);
	return message->header.nlmsg_type == NLMSG_ERROR ? message->error.error : 0;
}

static const void *
find(const union message *message, size_t body, uint16_t type, size_t *length)
{
	const struct rtattr *attribute = (const void *)(message->bytes + NLMSG_SPACE(body));
	int left = (int)message->header.nlmsg_len - (int)NLMSG_SPACE(body);

	for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
		if (attribute->rta_type == type) {
			*length = RTA_PAYLOAD(attribute);
			return RTA_DATA(attribute);
		}
	}
	*length = 0;
	return NULL;
}

static int
find_next_hop(struct host_neighbours *neighbours, const struct entry *entry,
	      union rte_rdma_gid *hop)
{
	const uint8_t *gateway;
	union message message;
	size_t length;

	begin(&message, RTM_GETROUTE, 0, sizeof(message.route));
	message.route.rtm_family = family_of(&entry->dgid);
	message.route.rtm_dst_len = message.route.rtm_family == AF_INET ? 32 : 128;
	put_address(&message, RTA_DST, &entry->dgid);
	put(&message, RTA_OIF, &neighbours->ifindex, sizeof(neighbours->ifindex));
	if (family_of(&entry->sgid) != message.route.rtm_family)
		return -ENETUNREACH;
	message.route.rtm_src_len = message.route.rtm_dst_len;
	put_address(&message, RTA_SRC, &entry->sgid);
	if (ask(neighbours, &message) != 0 || message.route.rtm_type != RTN_UNICAST)
		return -ENETUNREACH;
	gateway = find(&message, sizeof(message.route), RTA_GATEWAY, &length);
	/* An IPv4 route through an IPv6 router names the family first. */
	if (gateway == NULL &&
	    (gateway = find(&message, sizeof(message.route), RTA_VIA, &length))) {
		gateway += sizeof(struct rtvia);
		length -= sizeof(struct rtvia);
	}
	if (gateway != NULL && length == 4)
		*hop = host_gid_of_ipv4(gateway);
	else
		memcpy(hop, gateway != NULL && length == sizeof(*hop) ? gateway : entry->dgid.raw,
		       sizeof(*hop));
	return 0;
}

static int
ask_about_neighbour(struct host_neighbours *neighbours, const union rte_rdma_gid *hop, bool use,
		    union message *message)
{
	begin(message, use ? RTM_NEWNEIGH : RTM_GETNEIGH, use ? NLM_F_CREATE | NLM_F_ACK : 0,
	      sizeof(message->neighbour));
	message->neighbour.ndm_family = family_of(hop);
	message->neighbour.ndm_ifindex = neighbours->ifindex;
	message->neighbour.ndm_flags = use ? NTF_USE : 0;
	put_address(message, NDA_DST, hop);
	return ask(neighbours, message);
}

/*
 * Our frames pass the kernel by, so it must be told that the neighbour is in use. That takes
 * CAP_NET_ADMIN; without it, an empty datagram to the RoCE port has the same effect.
 */
static void
prompt(struct host_neighbours *neighbours, const union rte_rdma_gid *dgid,
       const union rte_rdma_gid *hop)
{
	struct sockaddr_storage address;
	union message message;
	socklen_t length;
	int sender;

	if (ask_about_neighbour(neighbours, hop, true, &message) == 0)
		return;
	length = host_socket_address(dgid, ROCE_UDP_PORT, neighbours->ifindex, &address);
	sender = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (sender < 0)
		return;
	setsockopt(sender, SOL_SOCKET, SO_BINDTODEVICE, neighbours->ifname,
		   strlen(neighbours->ifname));
	sendto(sender, "", 0, 0, (struct sockaddr *)&address, length);
	close(sender);
}

static int
look_up(struct host_neighbours *neighbours, struct entry *entry, uint64_t now)
{
	const void *mac = NULL;
	union rte_rdma_gid hop;
	union message message;
	uint16_t state = 0;
	size_t length = 0;

	if (find_next_hop(neighbours, entry, &hop) != 0)
		return -ENETUNREACH;
	if (ask_about_neighbour(neighbours, &hop, false, &message) == 0) {
		state = message.neighbour.ndm_state;
		mac = find(&message, sizeof(message.neighbour), NDA_LLADDR, &length);
	}
	if (entry->result != -EINPROGRESS)
		entry->pending_since = now;
	if ((!(state & USABLE) || state == NUD_STALE) &&
	    (entry->result == 0 || now - entry->prompted_at > PROMPT_AGAIN_NS)) {
		entry->prompted_at = now;
		prompt(neighbours, &entry->dgid, &hop);
	}
	if ((state & USABLE) && mac != NULL && length == HOST_MAC_LEN) {
		memcpy(entry->mac, mac, HOST_MAC_LEN);
		return 0;
	}
	return now - entry->pending_since < GIVE_UP_NS ? -EINPROGRESS : -EHOSTUNREACH;
}

static struct entry *
entry_for(struct host_neighbours *neighbours, const union rte_rdma_gid *sgid,
	  const union rte_rdma_gid *dgid)
{
	uint64_t hash = (dgid->global.subnet_prefix ^ rte_be_to_cpu_64(dgid->global.interface_id)) *
			UINT64_C(0x9e3779b97f4a7c15);
	struct entry *set = neighbours->cache[(hash >> 56) % CACHE_SETS], *oldest = set;

	for (struct entry *entry = set; entry < set + CACHE_WAYS; entry++) {
		if (memcmp(&entry->dgid, dgid, sizeof(*dgid)) == 0 &&
		    memcmp(&entry->sgid, sgid, sizeof(*sgid)) == 0)
			return entry;
		if (entry->pending_since < oldest->pending_since)
			oldest = entry;
	}
	*oldest = (struct entry){.sgid = *sgid, .dgid = *dgid};
	return oldest;
}

int
host_neighbours_resolve(struct host_neighbours *neighbours, const union rte_rdma_gid *sgid,
			const union rte_rdma_gid *dgid, uint64_t now, uint8_t mac[HOST_MAC_LEN])
{
	struct entry *entry = entry_for(neighbours, sgid, dgid);
	uint64_t lasts = entry->result == -EINPROGRESS ? ASK_AGAIN_NS : FAILURE_LASTS_NS;

	if (entry->asked_at == 0 || (entry->result != 0 && now - entry->asked_at > lasts)) {
		/* Nobody has asked for a while, so the search starts afresh. */
		if (entry->result == -EINPROGRESS && now - entry->prompted_at > GIVE_UP_NS)
			entry->pending_since = now;
		entry->result = look_up(neighbours, entry, now);
		entry->asked_at = now;
	}
	memcpy(mac, entry->mac, HOST_MAC_LEN);
	return entry->result;
}
