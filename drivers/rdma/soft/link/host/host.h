/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_HOST_HOST_H
#define SOFT_LINK_HOST_HOST_H

/**
 * @file
 * The link of rdmadev-run: shared memory among a host's processes, and a kernel interface.
 * Its state belongs to the device's one engine, except where said.
 */

#include <net/if.h>
#include <sys/socket.h>

#include <roce_wire.h>

#include "link/host/fabric.h"
#include "link/link.h"

#define HOST_MTU 4200 /**< Holds a path MTU of 4096. */
#define HOST_MAC_LEN 6
#define HOST_NEIGHBOUR_SETS 256
#define HOST_NEIGHBOUR_WAYS 4

/** The packet socket on the kernel interface. */
struct host_wire {
	int socket;
	int sinks[2]; /**< Hold the UDP port, for IPv4 and IPv6. */
	uint8_t *ring;
	uint32_t frame_size;
	uint32_t block, offset; /**< Of the next frame. */
	bool foreign;
	unsigned int nb_groups;
	struct host_group *groups;
};

struct host_neighbour {
	union rte_rdma_gid sgid, dgid;
	uint64_t asked_at; /**< 0 if it must be asked for again. */
	uint64_t prompted_at;
	uint64_t pending_since;
	int result;
	uint8_t mac[HOST_MAC_LEN];
};

struct host_link {
	struct host_fabric fabric;
	uint32_t next_incoming;
	bool wire_first;
	uint32_t ifindex; /**< Of the kernel interface; with 0 there is no wire and no neighbour. */
	char ifname[IF_NAMESIZE];
	struct host_wire wire;
	int watch;     /**< A netlink socket that tells of changes, or -1. */
	int netlink;   /**< With an interface: one to ask on, */
	int sleep_set; /**< and an epoll set of the wire's and the fabric's socket. */
	uint32_t sequence;
	const char *new_folder; /**< Made for this device, which has not started yet. */
	pthread_mutex_t gids_lock;
	struct rte_rdma_gid_conf gids[HOST_MAX_ADDRESSES]; /**< A `size` of 0 marks a free one. */
	struct host_neighbour neighbours[HOST_NEIGHBOUR_SETS][HOST_NEIGHBOUR_WAYS];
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
/** A UDP socket on our interface, or -1; and the RoCE port at `gid` as an address for it. */
int host_udp_socket(const struct host_link *host, const union rte_rdma_gid *gid,
		    struct sockaddr_storage *address);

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
/** Bring the link's state up to date. */
void host_wire_tick(struct soft_link *link, bool changed);
/** The next frame, which stays until host_wire_next(); or NULL. */
const uint8_t *host_wire_peek(struct host_wire *wire, uint16_t *length);
void host_wire_next(struct host_wire *wire);
/** @return How many frames are done with, sent or not. They stay the caller's. */
unsigned int host_wire_send(struct host_wire *wire, struct rte_mbuf *const *frames, unsigned int n);
/** Any thread: also take the frames for QP numbers outside our slot, or no longer. */
void host_wire_set_foreign(struct host_link *host, bool on);
int host_wire_join(struct host_link *host, const union rte_rdma_gid *group, bool on);

/* neighbours.c */
/** A socket that hears of these RTMGRP_* groups, or -1. */
int host_netlink_open(uint32_t groups);
/** Empty `watch`, and forget the paths that it outdates. @return Whether addresses changed. */
bool host_read_changes(struct soft_link *link);
int host_resolve(struct soft_link *link, const union rte_rdma_gid *sgid,
		 const union rte_rdma_gid *dgid, uint8_t mac[HOST_MAC_LEN]);

#endif /* SOFT_LINK_HOST_HOST_H */
