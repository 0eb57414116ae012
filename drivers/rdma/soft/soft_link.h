/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_H
#define SOFT_LINK_H

/**
 * @file
 * The seam between an engine and whatever carries its frames: an owned ethdev, the application's
 * own loop, or the shared memory of rdmadev-run. The transport behind it does no I/O.
 */

#include <sys/queue.h>

#include <rte_rdmadev_driver.h>

struct soft_args;
struct soft_dev;
struct soft_engine;

/** What a link says of itself. `open` fills it in; only `up` and `speed_mbps` change later. */
struct soft_link {
	const struct soft_link_ops *ops;
	void *priv;
	int numa_node;
	uint32_t speed_mbps;
	uint32_t mbufs;		/**< How many of the device's mbufs it may keep, in all queues. */
	uint32_t rx_buffer_len; /**< Room that it needs in an mbuf, however short the frame. */
	uint16_t ethdev_port;	/**< Or RTE_RDMA_NO_ETHDEV. */
	uint16_t mtu;		/**< Longest packet above Ethernet. */
	uint16_t nb_queues;	/**< Engines beyond these exchange their frames through engine 0. */
	/** Of a transmitted frame; 1 unless chained and indirect mbufs are safe. */
	uint16_t max_segs;
	uint8_t mac[6];
	bool up;
	bool foreign_mbufs; /**< It can transmit mbufs of any pool. */
	bool maps_pool;	    /**< It maps the pool as one block, and no mbuf may cross a page. */
	/** Other devices have our addresses too, so frames for them go to the link, which returns
	 * ours. */
	bool shared_addresses;
	uint8_t id_prefix_bits; /**< See struct rte_rdma_dev. */
	uint32_t id_prefix;
};

/** Operations on `dev->link`. Those marked "inside" run in a claimed engine and must not block. */
struct soft_link_ops {
	const char *name; /**< As in `link=NAME`. */
	/** Device arguments of its own, ended by NULL; see soft_args_extra(). */
	const char *const *keys;

	/** The device has no mempool or engine yet. */
	int (*open)(struct soft_dev *dev, const struct soft_args *args);
	/** Optional: add the first GIDs with soft_net_add_gid(), in place of the default ones. */
	int (*add_addresses)(struct soft_dev *dev);
	int (*start)(struct soft_dev *dev);  /**< Optional. */
	void (*stop)(struct soft_dev *dev);  /**< Optional. */
	void (*close)(struct soft_dev *dev); /**< Optional. */

	/** Inside. NULL for an embedded device. Received mbufs come from `dev->pool` where they
	 * can. */
	uint16_t (*rx)(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n);
	/** Inside. What it does not take is offered again, for a second at most. */
	uint16_t (*tx)(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n);
	/**
	 * Optional, inside: the engine is about to sleep.
	 * @return A descriptor that a frame makes readable, -EAGAIN if one waits already, or
	 *   -ENOTSUP to have the engine nap on a timer.
	 */
	int (*sleep_begin)(struct soft_engine *engine);
	/** Optional, inside: after a sleep_begin that returned a descriptor. */
	void (*sleep_end)(struct soft_engine *engine);
	/**
	 * Optional, inside engine 0, ten times a second: bring `up` and `speed_mbps` up to date.
	 * @return Whether `maintain` should run.
	 */
	bool (*tick)(struct soft_dev *dev);
	/** With no lock held, so it may make control calls such as rte_rdma_add_gid(). */
	void (*maintain)(struct soft_dev *dev);

	/** Optional, with all engines claimed: receive, or stop receiving, a MAC address. Calls
	 * nest. */
	int (*listen_mac)(struct soft_dev *dev, const uint8_t mac[6], bool on);
	/** Optional, likewise: receive every frame, or every multicast one. Calls nest. */
	int (*listen_all)(struct soft_dev *dev, bool multicast_only, bool on);
	/** Optional, likewise: the link reports group membership itself, and the device sends no
	 * IGMP or MLD. */
	int (*join_group)(struct soft_dev *dev, const union rte_rdma_gid *group, bool on);
	/**
	 * Optional, inside any engine: the link finds next hops itself, and the device speaks no
	 * ARP or neighbour discovery. It calls soft_net_paths_changed() when an answer changes.
	 * @return 0, -EINPROGRESS or -EHOSTUNREACH.
	 */
	int (*resolve)(struct soft_dev *dev, const union rte_rdma_gid *sgid,
		       const union rte_rdma_gid *dgid, uint8_t mac[6]);
	/** Optional: as in struct rte_rdma_dev_ops. */
	int (*select_gid)(struct soft_dev *dev, const union rte_rdma_gid *dgid);
	/** Optional: as in struct rte_rdma_dev_ops. */
	int (*claim_service)(struct soft_dev *dev, uint64_t service_id, bool claim);
	/** Optional: claim or release a QP number that the caller chose; -EEXIST if another device
	 * has it. */
	int (*claim_qpn)(struct soft_dev *dev, uint32_t qpn, bool claim);
	/**
	 * Optional, inside: whether `waited_ns` passed with no answer only because the process that
	 * has this QP, or that takes `mad` if it is not NULL, lives but did not run.
	 */
	bool (*peer_is_stopped)(struct soft_dev *dev, const union rte_rdma_gid *dgid, uint32_t qpn,
				const void *mad, uint64_t waited_ns);

	SLIST_ENTRY(soft_link_ops) next;
};

/** Make `link=NAME` known; call it from a constructor. */
void soft_link_register(struct soft_link_ops *ops);
/** The link of this name, in any letter case, or NULL. */
const struct soft_link_ops *soft_link_find(const char *name);
/** The known link after this one; the first after NULL. */
const struct soft_link_ops *soft_link_next(const struct soft_link_ops *ops);
/** Set `link->mac`: to `mac=`, or `own` if that is a valid address, or else one that is made up. */
void soft_link_choose_mac(struct soft_link *link, const struct soft_args *args, const uint8_t *own);

#endif /* SOFT_LINK_H */
