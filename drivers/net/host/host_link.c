/* SPDX-License-Identifier: BSD-3-Clause */

/* The operations of link=host. */

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host.h"

#define SHARED_MEMORY_MBPS 100000

RTE_LOG_REGISTER(host_logtype, pmd.net.host, NOTICE);

static void
host_close(struct soft_dev *dev)
{
	struct host_link *link = host_link_of(dev);

	if (link == NULL)
		return;
	host_neighbours_close(link->neighbours);
	host_wire_close(link->wire);
	if (link->sleep_set >= 0)
		close(link->sleep_set);
	if (link->watch >= 0)
		close(link->watch);
	host_fabric_leave(&link->fabric);
	if (link->new_folder != NULL)
		rmdir(link->new_folder);
	pthread_mutex_destroy(&link->addresses.lock);
	free(link);
	dev->link.priv = NULL;
}

static int
sleep_on(const struct host_link *link, int descriptor)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (epoll_ctl(link->sleep_set, EPOLL_CTL_ADD, descriptor, &event) == 0 || errno == EEXIST)
		return 0;
	return -errno;
}

static int
open_interface(struct soft_dev *dev)
{
	struct host_link *link = host_link_of(dev);
	int error = host_wire_open(dev);

	if (error != 0)
		return error;
	link->neighbours = host_neighbours_open(link->ifindex, link->ifname);
	if (link->neighbours != NULL)
		link->sleep_set = epoll_create1(EPOLL_CLOEXEC);
	error = link->sleep_set < 0 ? -errno : sleep_on(link, host_wire_descriptor(link->wire));
	if (error != 0)
		HOST_LOG(ERR, "cannot follow the routes of %s: %s", link->ifname, strerror(-error));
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
host_open(struct soft_dev *dev, const struct soft_args *args)
{
	const char *ifname = soft_args_extra(args, "iface");
	const char *folder = soft_args_extra(args, "fabric");
	int error = check_args(args, ifname);
	uint8_t mac[HOST_MAC_LEN];
	struct host_link *link;

	if (error != 0)
		return error;
	link = dev->link.priv = calloc(1, sizeof(*link));
	if (link == NULL)
		return -ENOMEM;
	/* Shared memory already serves all that the loopback interface would. */
	if (ifname != NULL && strcmp(ifname, "lo") != 0) {
		link->ifindex = if_nametoindex(ifname);
		snprintf(link->ifname, sizeof(link->ifname), "%s", ifname);
	}
	link->sleep_set = -1;
	link->watch = host_watch_open(link->ifindex != 0);
	pthread_mutex_init(&link->addresses.lock, NULL);
	dev->link.numa_node = SOCKET_ID_ANY;
	dev->link.speed_mbps = SHARED_MEMORY_MBPS;
	dev->link.ethdev_port = RTE_RDMA_NO_ETHDEV;
	dev->link.mtu = args->mtu != 0 ? args->mtu : HOST_MTU;
	dev->link.nb_queues = 1;
	dev->link.max_segs = 1;
	dev->link.up = true;
	dev->link.foreign_mbufs = true;
	dev->link.shared_addresses = true;
	host_find_mac(link, mac);
	soft_link_choose_mac(&dev->link, args, mac);

	if (folder != NULL && access(folder, F_OK) != 0)
		link->new_folder = folder;
	error = host_fabric_join(&link->fabric, folder, link->ifindex);
	dev->link.id_prefix = link->fabric.slot;
	dev->link.id_prefix_bits = HOST_SLOT_BITS;
	if (error == 0 && link->ifindex != 0)
		error = open_interface(dev);
	if (error != 0)
		host_close(dev);
	return error;
}

static int
host_start(struct soft_dev *dev)
{
	struct host_link *link = host_link_of(dev);
	int error = host_fabric_return(&link->fabric);

	link->next_incoming = 0;
	if (error == 0 && link->wire != NULL)
		error = sleep_on(link, link->fabric.socket);
	if (error == 0)
		link->new_folder = NULL;
	HOST_STORE(link->fabric.inbox->started, error == 0);
	return error;
}

static void
host_stop(struct soft_dev *dev)
{
	struct host_fabric *fabric = &host_link_of(dev)->fabric;

	HOST_STORE(fabric->inbox->started, 0);
	host_fabric_hide(fabric);
}

static int
host_sleep_begin(struct soft_engine *engine)
{
	struct host_link *link = host_link_of(engine->dev);
	struct host_fabric *fabric = &link->fabric;

	HOST_ANNOUNCE(fabric->inbox->sleeping, 1);
	host_fabric_refresh(fabric);
	for (unsigned int i = 0; i < fabric->nb_incoming; i++) {
		if (host_ring_has_frames(&fabric->incoming[i])) {
			HOST_STORE(fabric->inbox->sleeping, 0);
			return -EAGAIN;
		}
	}
	return link->wire != NULL ? link->sleep_set : fabric->socket;
}

static void
host_sleep_end(struct soft_engine *engine)
{
	struct host_fabric *fabric = &host_link_of(engine->dev)->fabric;
	char bell;

	HOST_STORE(fabric->inbox->sleeping, 0);
	/* At most one comes for each sleep; one that is late only shortens the next. */
	recv(fabric->socket, &bell, sizeof(bell), MSG_DONTWAIT);
}

static bool
host_tick(struct soft_dev *dev)
{
	struct host_link *link = host_link_of(dev);
	unsigned int changes = host_watch_read(link->watch, link->ifindex);

	host_fabric_check_some(&link->fabric);
	if (link->wire != NULL) {
		host_wire_tick(dev, changes & HOST_ADDRESSES_CHANGED);
		if (changes != 0) {
			host_neighbours_forget(link->neighbours);
			soft_net_paths_changed(dev);
		}
	}
	return changes & HOST_ADDRESSES_CHANGED;
}

static int
host_join_group(struct soft_dev *dev, const union rte_rdma_gid *group, bool on)
{
	struct host_link *link = host_link_of(dev);
	struct host_inbox *inbox = link->fabric.inbox;
	int error = link->wire != NULL ? host_wire_join(link->wire, group, on) : 0;

	if (error == 0)
		HOST_ANNOUNCE(inbox->groups, on ? inbox->groups + 1 : inbox->groups - 1);
	return error;
}

/* A frame to our own MAC address stays in shared memory. */
static int
host_resolve(struct soft_dev *dev, const union rte_rdma_gid *sgid, const union rte_rdma_gid *dgid,
	     uint8_t mac[HOST_MAC_LEN])
{
	struct host_link *link = host_link_of(dev);

	host_fabric_refresh(&link->fabric);
	if (host_owner_of(&link->fabric, dgid) != NULL) {
		memcpy(mac, dev->link.mac, HOST_MAC_LEN);
		return 0;
	}
	if (link->neighbours == NULL)
		return -EHOSTUNREACH;
	return host_neighbours_resolve(link->neighbours, sgid, dgid, rte_rdma_dev_now(&dev->base),
				       mac);
}

static int
host_claim_service(struct soft_dev *dev, uint64_t service_id, bool claim)
{
	struct host_fabric *fabric = &host_link_of(dev)->fabric;

	if (claim)
		return host_fabric_claim(fabric, host_claim_of_service(service_id));
	host_fabric_release(fabric, host_claim_of_service(service_id));
	return 0;
}

static int
host_claim_qpn(struct soft_dev *dev, uint32_t qpn, bool claim)
{
	struct host_link *link = host_link_of(dev);
	struct host_fabric *fabric = &link->fabric;
	bool any = false;
	int error = 0;

	if (qpn >> HOST_CLAIM_GROUP_BITS == fabric->slot)
		return 0;
	if (claim)
		error = host_fabric_claim(fabric, qpn);
	else
		host_fabric_release(fabric, qpn);
	for (unsigned int group = 0; group < HOST_SLOTS; group++)
		any |= HOST_LOAD(fabric->inbox->claims_in[group]) != 0;
	if (link->wire != NULL)
		host_wire_set_foreign(link->wire, any);
	if (error != -EADDRINUSE)
		return error;
	HOST_LOG(ERR, "qp_num %#x is another process's; those below 0x10000 are never given out",
		 qpn);
	return -EEXIST;
}

static struct soft_link_ops host_ops = {
	.name = "host",
	.keys = (const char *const[]){"fabric", "iface", NULL},
	.open = host_open,
	.add_addresses = host_add_addresses,
	.start = host_start,
	.stop = host_stop,
	.close = host_close,
	.rx = host_receive,
	.tx = host_transmit,
	.sleep_begin = host_sleep_begin,
	.sleep_end = host_sleep_end,
	.tick = host_tick,
	.maintain = host_update_addresses,
	.join_group = host_join_group,
	.resolve = host_resolve,
	.select_gid = host_select_gid,
	.claim_service = host_claim_service,
	.claim_qpn = host_claim_qpn,
	.peer_is_stopped = host_peer_is_stopped,
};

RTE_INIT(register_host_link)
{
	soft_link_register(&host_ops);
}
