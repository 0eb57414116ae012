/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations of link=host. */

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "link/host/host.h"

#define SHARED_MEMORY_MBPS 100000
#define ADDRESS_NEWS (RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR)
#define PATH_NEWS (RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_NEIGH)

RTE_LOG_REGISTER(host_logtype, pmd.net.host, NOTICE);

static void
host_close(struct soft_link *link)
{
	struct host_link *host = host_link_of(link);

	if (host == NULL)
		return;
	host_wire_close(&host->wire);
	if (host->netlink >= 0)
		close(host->netlink);
	if (host->sleep_set >= 0)
		close(host->sleep_set);
	if (host->watch >= 0)
		close(host->watch);
	host_fabric_leave(&host->fabric);
	if (host->new_folder != NULL)
		rmdir(host->new_folder);
	pthread_mutex_destroy(&host->gids_lock);
	free(host);
}

static int
sleep_on(const struct host_link *host, int descriptor)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (epoll_ctl(host->sleep_set, EPOLL_CTL_ADD, descriptor, &event) == 0 || errno == EEXIST)
		return 0;
	return -errno;
}

static int
open_interface(struct soft_link *link)
{
	struct host_link *host = host_link_of(link);
	int error = host_wire_open(link);

	if (error != 0)
		return error;
	host->netlink = host_netlink_open(0);
	if (host->netlink >= 0)
		host->sleep_set = epoll_create1(EPOLL_CLOEXEC);
	error = host->sleep_set < 0 ? -errno : sleep_on(host, host->wire.socket);
	if (error != 0)
		HOST_LOG(ERR, "cannot follow the routes of %s: %s", host->ifname, strerror(-error));
	return error;
}

static int
check_args(const struct soft_args *args, const char *ifname)
{
	if (args->queues > 1) {
		HOST_LOG(ERR, "queues is %u; link=host takes only 1", args->queues);
		return -EINVAL;
	}
	if (args->addresses.count != 0 || args->routes.count != 0 || (args->roce & SOFT_ROCE_V1)) {
		HOST_LOG(ERR, "link=host speaks RoCE v2 with the kernel's addresses and routes; it "
			      "takes no ip=, gateway=, route= or roce=");
		return -EINVAL;
	}
	if (ifname != NULL && if_nametoindex(ifname) == 0) {
		HOST_LOG(ERR, "iface=%s names no network interface", ifname);
		return -ENODEV;
	}
	return 0;
}

static int
host_open(struct soft_link *link, const struct soft_args *args)
{
	const char *ifname = soft_args_extra(args, "iface");
	const char *folder = soft_args_extra(args, "fabric");
	int error = check_args(args, ifname);
	uint8_t mac[HOST_MAC_LEN];
	struct host_link *host;

	if (error != 0)
		return error;
	host = link->priv = calloc(1, sizeof(*host));
	if (host == NULL)
		return -ENOMEM;
	/* Shared memory already serves all that the loopback interface would. */
	if (ifname != NULL && strcmp(ifname, "lo") != 0) {
		host->ifindex = if_nametoindex(ifname);
		snprintf(host->ifname, sizeof(host->ifname), "%s", ifname);
	}
	host->wire.socket = host->netlink = host->sleep_set = -1;
	host->watch = host_netlink_open(ADDRESS_NEWS | (host->ifindex != 0 ? PATH_NEWS : 0));
	pthread_mutex_init(&host->gids_lock, NULL);
	link->speed_mbps = SHARED_MEMORY_MBPS;
	link->mtu = args->mtu != 0 ? args->mtu : HOST_MTU;
	link->up = true;
	link->foreign_mbufs = true;
	link->shared_addresses = true;
	host_find_mac(host, mac);
	soft_link_choose_mac(link, args, mac);

	if (folder != NULL && access(folder, F_OK) != 0)
		host->new_folder = folder;
	error = host_fabric_join(&host->fabric, folder, host->ifindex);
	link->id_prefix = host->fabric.slot;
	link->id_prefix_bits = HOST_SLOT_BITS;
	if (error == 0 && host->ifindex != 0)
		error = open_interface(link);
	return error;
}

static int
host_start(struct soft_link *link)
{
	struct host_link *host = host_link_of(link);
	int error = host_fabric_return(&host->fabric);

	host->next_incoming = 0;
	if (error == 0 && host->ifindex != 0)
		error = sleep_on(host, host->fabric.socket);
	if (error == 0)
		host->new_folder = NULL;
	HOST_STORE(host->fabric.inbox->started, error == 0);
	return error;
}

static void
host_stop(struct soft_link *link)
{
	struct host_fabric *fabric = &host_link_of(link)->fabric;

	HOST_STORE(fabric->inbox->started, 0);
	host_fabric_hide(fabric);
}

static int
host_sleep_begin(struct soft_link *link, struct soft_io *io __rte_unused)
{
	struct host_link *host = host_link_of(link);
	struct host_fabric *fabric = &host->fabric;

	HOST_ANNOUNCE(fabric->inbox->sleeping, 1);
	host_fabric_refresh(fabric);
	for (unsigned int i = 0; i < fabric->nb_incoming; i++) {
		if (host_ring_has_frames(&fabric->incoming[i])) {
			HOST_STORE(fabric->inbox->sleeping, 0);
			return -EAGAIN;
		}
	}
	return host->ifindex != 0 ? host->sleep_set : fabric->socket;
}

static void
host_sleep_end(struct soft_link *link, struct soft_io *io __rte_unused)
{
	struct host_fabric *fabric = &host_link_of(link)->fabric;
	char byte;

	HOST_STORE(fabric->inbox->sleeping, 0);
	/* At most one comes for each sleep; one that is late only shortens the next. */
	recv(fabric->socket, &byte, sizeof(byte), MSG_DONTWAIT);
}

static bool
host_tick(struct soft_link *link)
{
	struct host_link *host = host_link_of(link);
	bool changed = host_read_changes(link);

	host_fabric_check_some(&host->fabric);
	if (host->ifindex != 0)
		host_wire_tick(link, changed);
	return changed;
}

static int
host_filter(struct soft_link *link, enum soft_filter kind, const void *address, bool on)
{
	struct host_link *host = host_link_of(link);
	struct host_inbox *inbox = host->fabric.inbox;
	int error;

	if (kind != SOFT_FILTER_GROUP)
		return 0;
	error = host->ifindex != 0 ? host_wire_join(host, address, on) : 0;
	if (error == 0)
		HOST_ANNOUNCE(inbox->groups, on ? inbox->groups + 1 : inbox->groups - 1);
	return error;
}

static int
host_claim(struct soft_link *link, enum soft_claim kind, uint64_t id, bool on)
{
	struct host_link *host = host_link_of(link);
	struct host_fabric *fabric = &host->fabric;
	uint32_t claim = kind == SOFT_CLAIM_SERVICE ? host_claim_of_service(id) : id;
	bool any = false;
	int error = 0;

	if (claim >> HOST_CLAIM_GROUP_BITS == fabric->slot)
		return 0;
	if (on)
		error = host_fabric_claim(fabric, claim);
	else
		host_fabric_release(fabric, claim);
	if (kind == SOFT_CLAIM_SERVICE)
		return error;
	for (unsigned int group = 0; group < HOST_SLOTS; group++)
		any |= HOST_LOAD(fabric->inbox->claims_in[group]) != 0;
	if (host->ifindex != 0)
		host_wire_set_foreign(host, any);
	if (error != -EADDRINUSE)
		return error;
	HOST_LOG(ERR, "qp_num %#x is another process's; those below 0x10000 are never given out",
		 claim);
	return -EEXIST;
}

static const struct soft_kernel_ops kernel_ops = {
	.first_gids = host_first_gids,
	.update_gids = host_update_gids,
	.select_gid = host_select_gid,
	.resolve = host_resolve,
	.claim = host_claim,
	.peer_is_stopped = host_peer_is_stopped,
};

const struct soft_link_ops soft_host_link = {
	.name = "host",
	.keys = (const char *const[]){"fabric", "iface", NULL},
	.kernel = &kernel_ops,
	.open = host_open,
	.start = host_start,
	.stop = host_stop,
	.close = host_close,
	.rx = host_receive,
	.tx = host_transmit,
	.sleep_begin = host_sleep_begin,
	.sleep_end = host_sleep_end,
	.tick = host_tick,
	.filter = host_filter,
};
