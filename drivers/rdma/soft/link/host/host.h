/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_HOST_HOST_H
#define SOFT_LINK_HOST_HOST_H

/**
 * @file
 * The link of rdmadev-run: shared memory among a host's processes, and a kernel interface.
 * Its state belongs to the device's one engine, except where said.
 */

#include <net/if.h>

#include <roce_wire.h>

#include "link/host/fabric.h"
#include "link/host/log.h"
#include "link/link.h"

#define HOST_MTU 4200 /**< Holds a path MTU of 4096. */
#define HOST_MAC_LEN 6

struct host_wire;
struct host_neighbours;

/** The kernel's addresses as GIDs. It belongs to the thread that holds `lock`. */
struct host_addresses {
	pthread_mutex_t lock;
	struct rte_rdma_gid_conf table[HOST_MAX_ADDRESSES]; /**< A `size` of 0 marks a free one. */
};

struct host_link {
	struct host_fabric fabric;
	uint32_t next_incoming;
	bool wire_first;
	struct host_wire *wire; /**< This and the next are NULL without a kernel interface. */
	struct host_neighbours *neighbours;
	int watch;	  /**< A netlink socket that tells of changes, or -1. */
	int sleep_set;	  /**< With an interface: an epoll set of it and the fabric's socket. */
	uint32_t ifindex; /**< Of the interface that was named. */
	char ifname[IF_NAMESIZE];
	const char *new_folder; /**< Made for this device, which has not started yet. */
	struct host_addresses addresses;
};

static inline struct host_link *
host_link_of(const struct soft_link *link)
{
	return link->priv;
}

static inline union rte_rdma_gid
host_gid_of_ipv4(const void *address)
{
	union rte_rdma_gid gid = {.raw = {[10] = 0xff, 0xff}};

	memcpy(&gid.raw[12], address, 4);
	return gid;
}

/* addresses.c */
/** The hardware address of the named interface, or else of the host's main one; or zeros. */
void host_find_mac(const struct host_link *host, uint8_t mac[HOST_MAC_LEN]);
unsigned int host_first_gids(struct soft_link *link, const struct rte_rdma_gid_conf **gids);
void host_update_gids(struct soft_link *link);
int host_select_gid(struct soft_link *link, const union rte_rdma_gid *dgid);
/** @return The length of the socket address, whose scope is `ifindex` if it needs one. */
unsigned int host_socket_address(const union rte_rdma_gid *gid, uint16_t port, uint32_t ifindex,
				 void *storage);

/* route.c */
uint16_t host_receive(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames,
		      uint16_t n);
uint16_t host_transmit(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames,
		       uint16_t n);
bool host_peer_is_stopped(struct soft_link *link, const union rte_rdma_gid *dgid, uint32_t qpn,
			  const void *mad, uint64_t waited_ns);
/** A member with this address, ourselves if possible, or NULL. */
struct host_member *host_owner_of(struct host_fabric *fabric, const union rte_rdma_gid *gid);

/* wire.c */
/** Fills in the link's MTU and state. */
int host_wire_open(struct soft_link *link);
void host_wire_close(struct host_wire *wire);
int host_wire_descriptor(const struct host_wire *wire);
/** Bring the link's state up to date. */
void host_wire_tick(struct soft_link *link, bool changed);
/** The next frame, which stays until host_wire_next(); or NULL. */
const uint8_t *host_wire_peek(struct host_wire *wire, uint16_t *length);
void host_wire_next(struct host_wire *wire);
/** @return How many frames are done with, sent or not. They stay the caller's. */
unsigned int host_wire_send(struct host_wire *wire, struct rte_mbuf *const *frames, unsigned int n);
/** Any thread: also take the frames for QP numbers outside our slot, or no longer. */
void host_wire_set_foreign(struct host_wire *wire, bool on);
int host_wire_join(struct host_wire *wire, const union rte_rdma_gid *group, bool on);

/* neighbours.c */
/** A socket that hears of addresses and links, and perhaps of routes and neighbours; or -1. */
int host_watch_open(bool with_routes);

enum host_change {
	HOST_ADDRESSES_CHANGED = 1 << 0,
	HOST_PATHS_CHANGED = 1 << 1,
};

/** Empty that socket. @return enum host_change bits. */
unsigned int host_watch_read(int watch, uint32_t ifindex);
struct host_neighbours *host_neighbours_open(uint32_t ifindex, const char *ifname);
void host_neighbours_close(struct host_neighbours *neighbours);
void host_neighbours_forget(struct host_neighbours *neighbours);
/** @return 0, -EINPROGRESS, -EHOSTUNREACH or -ENETUNREACH. */
int host_neighbours_resolve(struct host_neighbours *neighbours, const union rte_rdma_gid *sgid,
			    const union rte_rdma_gid *dgid, uint64_t now,
			    uint8_t mac[HOST_MAC_LEN]);

#endif /* SOFT_LINK_HOST_HOST_H */
