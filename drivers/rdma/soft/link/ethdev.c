/* SPDX-License-Identifier: BSD-3-Clause */

/* The link on an ethdev that the device owns, configures, starts and stops. */

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_interrupts.h>
#include <rte_rdma_ethdev.h>

#include <roce_flow.h>
#include <roce_wire.h>

#include "link/ethdev.h"

#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + 2u * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN)
#define RX_BUFFER_UNIT 1024u /* Cards round the size of a receive buffer down to this. */
#define RX_BURST_MIN 8	     /* Vector drivers return nothing to a shorter call. */
#define SPARE_MBUFS 512
#define RSS_TABLE_MAX 2048
#define PAUSE_QUANTA 0x680
#define PAUSE_HIGH_WATER_KB 128
#define PAUSE_LOW_WATER_KB 64

struct queue {
	int epoll_fd;	/* To sleep on, or -1. */
	uint16_t extra; /* The receive queue beyond the engines' own that was polled last. */
	bool lent_lately;
	/* The application's last mbuf. We hold a reference too, to see the driver's go. */
	struct rte_mbuf *lent;
} __rte_cache_aligned;

struct owned_port {
	uint16_t id;
	uint16_t rx_queues;
	bool unusable; /* Atomic. Unplugged or released: no more bursts. */
	bool released; /* Atomic. The id may be another port's by now. */
	bool owned, queues_ready, started, mac_replaced, interrupts;
	bool recalls; /* It is given the application's mbufs, and must be asked for them. */
	uint16_t rxd, txd;
	int interface_socket;
	struct rte_eth_dev_owner owner;
	struct rte_ether_addr original_mac;
	struct ethdev_traits traits;
	struct ethdev_filter filter;
	bool spreads;
	uint8_t rss_key[UINT8_MAX];
	struct queue queues[RTE_RDMA_MAX_ENGINES];
};

static const enum rte_eth_event_type removal_events[] = {
	RTE_ETH_EVENT_INTR_RMV,
	RTE_ETH_EVENT_DESTROY,
};

static bool
is_unusable(const struct owned_port *port)
{
	return __atomic_load_n(&port->unusable, __ATOMIC_RELAXED);
}

static bool
is_released(const struct owned_port *port)
{
	return __atomic_load_n(&port->released, __ATOMIC_RELAXED);
}

static int
on_removal(uint16_t id, enum rte_eth_event_type event, void *argument, void *detail __rte_unused)
{
	struct owned_port *port = argument;

	if (id == port->id) {
		__atomic_store_n(&port->unusable, true, __ATOMIC_RELAXED);
		if (event == RTE_ETH_EVENT_DESTROY)
			__atomic_store_n(&port->released, true, __ATOMIC_RELAXED);
	}
	return 0;
}

static int
port_failed(const struct soft_args *args, const char *step, int error)
{
	/* Some drivers return a bare -1. */
	error = error == -1 ? EIO : abs(error);
	return RTE_RDMA_REFUSE(error, "%s: port=%s: %s failed: %s", args->name, args->port, step,
			       strerror(error));
}

static int
take_ownership(struct owned_port *port, const struct soft_args *args)
{
	struct rte_eth_dev_owner present;
	int result = rte_eth_dev_owner_get(port->id, &present);

	if (result == 0 && present.id != RTE_ETH_DEV_NO_OWNER)
		return RTE_RDMA_REFUSE(EBUSY, "%s: port=%s belongs to %s; accepted: a free port",
				       args->name, args->port, present.name);
	snprintf(port->owner.name, sizeof(port->owner.name), "%s", args->name);
	result = rte_eth_dev_owner_new(&port->owner.id);
	if (result == 0)
		result = rte_eth_dev_owner_set(port->id, &port->owner);
	port->owned = result == 0;
	/* For all ports, because a callback cannot be taken off a port that has gone. */
	for (size_t i = 0; result == 0 && i < RTE_DIM(removal_events); i++)
		result = rte_eth_dev_callback_register(RTE_ETH_ALL, removal_events[i], on_removal,
						       port);
	return result == 0 ? 0 : port_failed(args, "taking ownership", result);
}

static int
choose_mtu(struct soft_link *link, const struct ethdev_traits *traits, const struct soft_args *args)
{
	link->mtu = args->mtu != 0 ? args->mtu : traits->default_mtu;
	if (link->mtu > traits->max_mtu || link->mtu < 256 + ROCE_MAX_OVERHEAD)
		return RTE_RDMA_REFUSE(EINVAL,
				       "%s: mtu=%u does not suit port=%s; accepted: %u to %u (%s)",
				       args->name, link->mtu, args->port, 256 + ROCE_MAX_OVERHEAD,
				       traits->max_mtu, traits->mtu_advice);
	link->rx_buffer_len = RTE_MAX(traits->rx_buffer_len, traits->info.min_rx_bufsize);
	if (!traits->ignores_mtu)
		link->rx_buffer_len =
			RTE_MAX(link->rx_buffer_len,
				RTE_ALIGN_CEIL(link->mtu + FRAME_OVERHEAD + traits->rx_overhead,
					       RX_BUFFER_UNIT));
	return 0;
}

static int
check_descriptors(const struct soft_args *args, const char *key, uint16_t given,
		  const struct rte_eth_desc_lim *limits)
{
	uint16_t step = RTE_MAX(limits->nb_align, 1);

	if (given == 0 || (given >= limits->nb_min && given <= limits->nb_max && given % step == 0))
		return 0;
	return RTE_RDMA_REFUSE(
		EINVAL, "%s: %s=%u does not suit port=%s; accepted: %u to %u, in steps of %u",
		args->name, key, given, args->port, limits->nb_min, limits->nb_max, step);
}

static int
choose_queues(struct owned_port *port, struct soft_link *link, const struct soft_args *args)
{
	const struct rte_eth_dev_info *info = &port->traits.info;
	int result;

	if (check_descriptors(args, "rxd", args->rxd, &info->rx_desc_lim) != 0 ||
	    check_descriptors(args, "txd", args->txd, &info->tx_desc_lim) != 0)
		return -EINVAL;
	port->rxd = args->rxd != 0 ? args->rxd : ETHDEV_DESCRIPTORS;
	port->txd = args->txd != 0 ? args->txd : ETHDEV_DESCRIPTORS;
	result = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &port->rxd, &port->txd);
	if (result != 0)
		return port_failed(args, "sizing the queues", result);
	link->nb_queues = RTE_MIN(info->max_rx_queues, info->max_tx_queues);
	link->nb_queues = RTE_MIN(link->nb_queues, args->queues);
	if (link->nb_queues == 0)
		return RTE_RDMA_REFUSE(EINVAL, "%s: port=%s cannot both receive and transmit",
				       args->name, args->port);
	port->rx_queues = port->traits.fills_every_queue ? info->max_rx_queues : link->nb_queues;
	/* Ports with no wire keep no mbufs for receiving. */
	link->mbufs = link->nb_queues * (uint32_t)port->txd +
		      (port->traits.ignores_mtu ? 0 : port->rx_queues * (uint32_t)port->rxd);
	link->mbufs = RTE_MAX(link->mbufs, port->rx_queues * port->traits.kept_mbufs);
	/* A card keeps its rings full, and with no mbuf left over nothing could be sent or
	 * received. */
	if (args->mbufs != 0 && args->mbufs < link->mbufs + SPARE_MBUFS &&
	    !port->traits.ignores_mtu)
		return RTE_RDMA_REFUSE(
			EINVAL,
			"%s: mbufs=%u is too few for rxd=%u and txd=%u; accepted: %u or more",
			args->name, args->mbufs, port->rxd, port->txd, link->mbufs + SPARE_MBUFS);
	return 0;
}

/* Fast free is for frames that all come whole from one pool, so it excludes zero copy. */
static int
choose_offloads(struct soft_link *link, const struct ethdev_traits *traits,
		const struct soft_args *args, uint64_t *offloads)
{
	uint64_t offered = traits->info.tx_offload_capa;
	/* A card that reports sent frames in batches keeps the last few; single reports slow it. */
	bool copies = args->zerocopy == SOFT_OFF ||
		      (args->zerocopy == SOFT_AUTO && traits->info.default_txconf.tx_rs_thresh > 1);

	link->max_segs = copies ? 1 : ethdev_max_segs(traits, offered);
	if (args->zerocopy == SOFT_ON && link->max_segs == 1)
		return RTE_RDMA_REFUSE(
			ENOTSUP, "%s: port=%s cannot send chained mbufs; accepted: zerocopy=0",
			args->name, args->port);
	link->foreign_mbufs = link->max_segs > 1;
	*offloads = link->foreign_mbufs ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS :
					  offered & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	return 0;
}

static int
configure(struct owned_port *port, struct soft_link *link, const struct soft_args *args)
{
	const struct rte_eth_dev_info *info = &port->traits.info;
	uint64_t hashed = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
	struct rte_eth_conf conf = {.rxmode.mtu = port->traits.ignores_mtu ? 0 : link->mtu};
	int result = choose_offloads(link, &port->traits, args, &conf.txmode.offloads);

	if (result != 0)
		return result;
	port->spreads = link->nb_queues > 1 && hashed != 0;
	if (port->spreads) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashed;
	}
	/* Toeplitz reads no further into a longer key, so the hash is the one that peers expect. */
	if (port->spreads && info->hash_key_size >= sizeof(roce_rss_default_key)) {
		memcpy(port->rss_key, roce_rss_default_key, sizeof(roce_rss_default_key));
		conf.rx_adv_conf.rss_conf.rss_key = port->rss_key;
		conf.rx_adv_conf.rss_conf.rss_key_len = info->hash_key_size;
	}
	port->interrupts = args->interrupts == SOFT_ON ||
			   (args->interrupts == SOFT_AUTO && port->traits.has_descriptor);
	conf.intr_conf.rxq = port->interrupts;
	/* With this, asking for the link's state reads memory and not the card. */
	conf.intr_conf.lsc = (*info->dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
	conf.intr_conf.rmv = (*info->dev_flags & RTE_ETH_DEV_INTR_RMV) != 0;
	result = rte_eth_dev_configure(port->id, port->rx_queues, link->nb_queues, &conf);
	if (result == -EBUSY)
		return RTE_RDMA_REFUSE(
			EBUSY, "%s: port=%s is running; stop it, or share it with embedded=1",
			args->name, args->port);
	if (result != 0)
		return port_failed(
			args, port->interrupts ? "configuring with interrupts=1" : "configuring",
			result);
	return 0;
}

static int
choose_mac(struct owned_port *port, struct soft_link *link, const struct soft_args *args)
{
	struct rte_ether_addr mac;
	int result = rte_eth_macaddr_get(port->id, &port->original_mac);

	if (result != 0)
		return port_failed(args, "reading the MAC", result);
	soft_link_choose_mac(link, args,
			     port->traits.is_far_end ? NULL : port->original_mac.addr_bytes);
	memcpy(&mac, link->mac, sizeof(mac));
	/* A port with no address of its own filters nothing. */
	if (rte_is_same_ether_addr(&mac, &port->original_mac) || port->traits.is_far_end ||
	    rte_is_zero_ether_addr(&port->original_mac))
		return 0;
	/* The MAC of a borrowed interface stays the kernel's. */
	port->mac_replaced = port->traits.interface[0] == '\0' &&
			     rte_eth_dev_default_mac_addr_set(port->id, &mac) == 0;
	return port->mac_replaced ? 0 : ethdev_filter_listen(&port->filter, link->mac, true);
}

static void
close_link(struct soft_link *link)
{
	struct owned_port *port = link->priv;

	if (port == NULL)
		return;
	for (size_t i = 0; port->owned && i < RTE_DIM(removal_events); i++)
		while (rte_eth_dev_callback_unregister(RTE_ETH_ALL, removal_events[i], on_removal,
						       port) == -EAGAIN)
			sched_yield();
	if (port->mac_replaced && !is_unusable(port))
		rte_eth_dev_default_mac_addr_set(port->id, &port->original_mac);
	if (port->owned && !is_released(port))
		rte_eth_dev_owner_unset(port->id, port->owner.id);
	if (port->interface_socket >= 0)
		close(port->interface_socket);
	free(port->filter.entries);
	free(port);
}

static int
take_port(struct owned_port *port, struct soft_link *link, const struct soft_args *args)
{
	int result = ethdev_find(args, &port->id);

	port->filter.port = port->id;
	if (result == 0)
		result = take_ownership(port, args);
	if (result == 0 && (result = ethdev_read_traits(port->id, &port->traits)) != 0)
		return port_failed(args, "asking for its limits", result);
	if (result == 0)
		result = choose_mtu(link, &port->traits, args);
	if (result == 0)
		result = choose_queues(port, link, args);
	if (result == 0)
		result = configure(port, link, args);
	return result == 0 ? choose_mac(port, link, args) : result;
}

static int
open_link(struct soft_link *link, const struct soft_args *args)
{
	struct owned_port *port = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*port));
	int result;

	if (port == NULL)
		return -ENOMEM;
	*port = (struct owned_port){.interface_socket = -1};
	link->priv = port;
	result = take_port(port, link, args);
	if (result != 0)
		return result;
	for (uint16_t i = 0; i < link->nb_queues; i++)
		port->queues[i] = (struct queue){.epoll_fd = -1, .extra = i};
	if (port->traits.interface[0] != '\0')
		port->interface_socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (args->promiscuous)
		ethdev_filter_listen_all(&port->filter, false, true);
	port->filter.unicast_room = RTE_MAX(port->traits.info.max_mac_addrs, 1u) - 1;
	link->ethdev_port = port->id;
	link->maps_pool = port->traits.maps_pool;
	link->numa_node = rte_eth_dev_socket_id(port->id);
	ethdev_read_link(port->id, link);
	link->up = false;
	return 0;
}

static bool
tick(struct soft_link *link)
{
	const struct owned_port *port = link->priv;

	if (is_unusable(port)) {
		link->up = false;
	} else {
		ethdev_read_link(port->id, link);
		/* The ports that borrow an interface always claim to be up. */
		if (link->up && port->interface_socket >= 0)
			link->up = soft_interface_is_running(port->interface_socket,
							     port->traits.interface);
	}
	return false;
}

static void
find_last_object(struct rte_mempool *pool __rte_unused, void *last, void *object,
		 unsigned int index __rte_unused)
{
	*(uintptr_t *)last = RTE_MAX(*(uintptr_t *)last, (uintptr_t)object);
}

/* On small pages a pool has gaps, so its last mbufs lie beyond the size of all together. */
static bool
is_packed(struct rte_mempool *pool)
{
	size_t stride = (size_t)pool->header_size + pool->elt_size + pool->trailer_size;
	uintptr_t last = 0;

	rte_mempool_obj_iter(pool, find_last_object, &last);
	return last - (uintptr_t)STAILQ_FIRST(&pool->mem_list)->addr <
	       stride * (pool->size + pool->size / 64);
}

static int
set_up_queues(struct soft_link *link, struct owned_port *port)
{
	struct rte_eth_txconf tx_conf = port->traits.info.default_txconf;
	unsigned int node = link->numa_node;
	int result = 0;

	if (link->foreign_mbufs && tx_conf.tx_rs_thresh > 1)
		tx_conf.tx_rs_thresh = 1;
	/* af_xdp maps only that size, and the kernel drops the other mbufs' frames in silence. */
	if (port->traits.maps_pool && !is_packed(link->pool))
		return RTE_RDMA_REFUSE(
			ENOTSUP,
			"%s: port=%s would lose frames in the gaps of that pool; accepted: "
			"no pool=, or one with RTE_MEMPOOL_F_NO_IOVA_CONTIG",
			link->args->name, link->args->port);
	for (uint16_t i = 0; result == 0 && i < port->rx_queues; i++)
		result = rte_eth_rx_queue_setup(port->id, i, port->rxd, node, NULL,
						link->rx_pool != NULL ? link->rx_pool : link->pool);
	for (uint16_t i = 0; result == 0 && i < link->nb_queues; i++)
		result = rte_eth_tx_queue_setup(port->id, i, port->txd, node, &tx_conf);
	/* A lent pool may be gone by the next start. */
	port->queues_ready = result == 0 && link->rx_pool == NULL;
	return result == 0 ? 0 : port_failed(link->args, "setting up the queues", result);
}

/*
 * Our peers choose UDP ports whose hash ends as the QP's number does, and that tells the engine.
 * Where the port refuses the table, frames only cross between engines more often.
 */
static void
steer_to_engines(const struct owned_port *port, uint16_t queues)
{
	struct rte_eth_rss_reta_entry64 table[RSS_TABLE_MAX / RTE_ETH_RETA_GROUP_SIZE];
	uint16_t size = port->traits.info.reta_size;

	if (!port->spreads || size == 0 || size > RSS_TABLE_MAX)
		return;
	for (size_t group = 0; group < RTE_DIM(table); group++) {
		table[group].mask = UINT64_MAX;
		for (unsigned int i = 0; i < RTE_ETH_RETA_GROUP_SIZE; i++)
			table[group].reta[i] = i % queues;
	}
	rte_eth_dev_rss_reta_update(port->id, table, size);
}

static int
set_flow_control(const struct owned_port *port, uint8_t priorities, enum rte_eth_fc_mode mode)
{
	struct rte_eth_pfc_conf conf = {0};
	int result = 0;

	if (priorities == 0)
		return 0;
	/* The thresholds depend on the card's buffer, so its own are best. */
	if (rte_eth_dev_flow_ctrl_get(port->id, &conf.fc) != 0 ||
	    conf.fc.high_water <= conf.fc.low_water) {
		conf.fc.high_water = PAUSE_HIGH_WATER_KB;
		conf.fc.low_water = PAUSE_LOW_WATER_KB;
	}
	if (conf.fc.pause_time == 0)
		conf.fc.pause_time = PAUSE_QUANTA;
	conf.fc.mode = mode;
	conf.fc.send_xon = 1;
	for (uint8_t priority = 0; result == 0 && priority < 8; priority++) {
		conf.priority = priority;
		if (priorities & 1u << priority)
			result = rte_eth_dev_priority_flow_ctrl_set(port->id, &conf);
	}
	return result;
}

static int
watch_queue(struct owned_port *port, uint16_t index)
{
	int fd = epoll_create1(EPOLL_CLOEXEC);
	int result =
		fd < 0 ? -errno :
			 rte_eth_dev_rx_intr_ctl_q(port->id, index, fd, RTE_INTR_EVENT_ADD, NULL);

	if (result == 0)
		port->queues[index].epoll_fd = fd;
	else if (fd >= 0)
		close(fd);
	return result;
}

/* Only a running port tells whether it frees sent mbufs on request. If not, it gets copies. */
static void
check_recall(struct owned_port *port, struct soft_link *link, const struct soft_args *args)
{
	port->recalls = link->foreign_mbufs && port->traits.keeps_sent;
	if (!port->recalls || rte_eth_tx_done_cleanup(port->id, 0, 0) >= 0)
		return;
	port->recalls = link->foreign_mbufs = false;
	link->max_segs = 1;
	if (args->zerocopy == SOFT_ON)
		RTE_RDMA_LOG(NOTICE,
			     "%s: port=%s cannot free sent mbufs on request, so it gets copies",
			     args->name, args->port);
}

static void
forget_loan(struct queue *queue)
{
	if (queue->lent != NULL)
		rte_pktmbuf_free_seg(queue->lent);
	queue->lent = NULL;
}

static void
stop(struct soft_link *link)
{
	struct owned_port *port = link->priv;

	for (uint16_t i = 0; i < link->nb_queues; i++) {
		struct queue *queue = &port->queues[i];

		forget_loan(queue);
		if (queue->epoll_fd < 0)
			continue;
		if (!is_released(port))
			rte_eth_dev_rx_intr_ctl_q(port->id, i, queue->epoll_fd, RTE_INTR_EVENT_DEL,
						  NULL);
		close(queue->epoll_fd);
		queue->epoll_fd = -1;
	}
	if (port->started && !is_unusable(port)) {
		set_flow_control(port, link->args->pfc, RTE_ETH_FC_NONE);
		ethdev_filter_withdraw(&port->filter);
	}
	if (port->started && is_released(port))
		rte_rdma_eth_forget(port->id);
	else if (port->started)
		rte_rdma_eth_stop(port->id);
	port->filter.applied = port->started = link->up = false;
}

static int
start(struct soft_link *link)
{
	struct owned_port *port = link->priv;
	const struct soft_args *args = link->args;
	int result;

	if (is_unusable(port))
		return RTE_RDMA_REFUSE(ENODEV, "%s: port=%s was removed", args->name, args->port);
	if ((!port->queues_ready || link->rx_pool != NULL) &&
	    (result = set_up_queues(link, port)) != 0)
		return result;
	result = rte_rdma_eth_start(port->id);
	if (result != 0)
		return port_failed(args, "starting", result);
	port->started = true;
	check_recall(port, link, args);
	ethdev_filter_apply(&port->filter);
	steer_to_engines(port, link->nb_queues);
	result = set_flow_control(port, args->pfc, RTE_ETH_FC_FULL);
	if (result != 0)
		result = port_failed(args, "setting pfc=", result);
	for (uint16_t i = 0; result == 0 && port->interrupts && i < link->nb_queues; i++) {
		int error = watch_queue(port, i);

		if (error != 0 && args->interrupts == SOFT_ON)
			result = port_failed(args, "setting interrupts=1", error);
	}
	if (result != 0)
		stop(link);
	else
		tick(link);
	return result;
}

/* Each engine also serves, one in each pass, the queues that no engine has for its own. */
static __rte_noinline uint16_t
receive_extra(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, uint16_t n)
{
	struct owned_port *port = link->priv;
	struct queue *queue = &port->queues[io->queue];
	uint16_t step = link->nb_queues;
	uint16_t count;

	queue->extra = queue->extra + step < port->rx_queues ? queue->extra + step : io->queue;
	count = rte_eth_rx_burst(port->id, queue->extra, frames, n);
	if (queue->extra != io->queue && n - count >= RX_BURST_MIN)
		count += rte_eth_rx_burst(port->id, io->queue, frames + count, n - count);
	return count;
}

/* Get the application's mbufs back from a port that would keep them until more is sent. */
static __rte_noinline void
recall_loans(struct queue *queue, uint16_t port, uint16_t index)
{
	/* A driver may walk its whole ring for this, so not while every pass sends. */
	if (queue->lent_lately) {
		queue->lent_lately = false;
		return;
	}
	rte_eth_tx_done_cleanup(port, index, 0);
	if (rte_mbuf_refcnt_read(queue->lent) == 1)
		forget_loan(queue);
}

static uint16_t
receive(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, uint16_t n)
{
	struct owned_port *port = link->priv;
	struct queue *queue = &port->queues[io->queue];

	if (unlikely(is_unusable(port))) {
		forget_loan(queue);
		return 0;
	}
	if (unlikely(queue->lent != NULL))
		recall_loans(queue, port->id, io->queue);
	if (unlikely(port->rx_queues > link->nb_queues))
		return receive_extra(link, io, frames, n);
	return rte_eth_rx_burst(port->id, io->queue, frames, n);
}

static __rte_noinline void
note_loans(struct queue *queue, const struct rte_mempool *own, struct rte_mbuf **frames, uint16_t n)
{
	while (n-- != 0) {
		struct rte_mbuf *frame = frames[n];

		if (frame->nb_segs == 1 && frame->pool == own && RTE_MBUF_DIRECT(frame))
			continue;
		forget_loan(queue);
		queue->lent = frame;
		rte_mbuf_refcnt_update(frame, 1);
		queue->lent_lately = true;
		return;
	}
}

static uint16_t
transmit(struct soft_link *link, struct soft_io *io, struct rte_mbuf **frames, uint16_t n)
{
	struct owned_port *port = link->priv;
	struct queue *queue = &port->queues[io->queue];

	if (unlikely(is_unusable(port))) {
		rte_pktmbuf_free_bulk(frames, n);
		return n;
	}
	if (port->recalls)
		note_loans(queue, link->pool, frames, n);
	return rte_eth_tx_burst(port->id, io->queue, frames, n);
}

static void
sleep_end(struct soft_link *link, struct soft_io *io)
{
	const struct owned_port *port = link->priv;
	struct rte_epoll_event event;

	if (is_unusable(port))
		return;
	/* This also clears the interrupt, in the way that the driver needs. */
	rte_epoll_wait(port->queues[io->queue].epoll_fd, &event, 1, 0);
	rte_eth_dev_rx_intr_disable(port->id, io->queue);
}

static int
sleep_begin(struct soft_link *link, struct soft_io *io)
{
	const struct owned_port *port = link->priv;
	int result;

	/* No interrupt tells that a frame has left. */
	if (is_unusable(port) || port->queues[io->queue].epoll_fd < 0 ||
	    port->queues[io->queue].lent != NULL)
		return -ENOTSUP;
	result = rte_eth_dev_rx_intr_enable(port->id, io->queue);
	if (result != 0 && !port->traits.has_descriptor)
		return -ENOTSUP;
	/* A frame that came before the interrupt was armed raises none. */
	if (rte_eth_rx_descriptor_status(port->id, io->queue, 0) == RTE_ETH_RX_DESC_DONE) {
		sleep_end(link, io);
		return -EAGAIN;
	}
	return port->queues[io->queue].epoll_fd;
}

static int
filter(struct soft_link *link, enum soft_filter kind, const void *address, bool on)
{
	struct owned_port *port = link->priv;

	if (is_unusable(port))
		port->filter.applied = false;
	if (kind != SOFT_FILTER_MAC)
		ethdev_filter_listen_all(&port->filter, kind == SOFT_FILTER_ALL_MULTICAST, on);
	else if (memcmp(address, link->mac, sizeof(link->mac)) != 0)
		return ethdev_filter_listen(&port->filter, address, on);
	return 0;
}

const struct soft_link_ops soft_ethdev_link = {
	.name = "ethdev",
	.open = open_link,
	.start = start,
	.stop = stop,
	.close = close_link,
	.rx = receive,
	.tx = transmit,
	.sleep_begin = sleep_begin,
	.sleep_end = sleep_end,
	.tick = tick,
	.filter = filter,
};
