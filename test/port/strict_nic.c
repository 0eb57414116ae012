/* SPDX-License-Identifier: BSD-3-Clause */

#include "strict_nic.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <bus_vdev_driver.h>
#include <ethdev_driver.h>
#include <rte_hash_crc.h>
#include <rte_interrupts.h>
#include <rte_malloc.h>
#include <rte_thash.h>

#define MAX_FILTERS 16u
#define MAX_FRAME 9728
#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN)
#define MIN_FRAME (RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN)
#define RX_BUFFER_UNIT 1024
#define RSS_KEY_LEN 52
#define RSS_TABLE_SIZE 128
#define TX_FREE_BATCH 32
#define RSS_TYPES                                                             \
	(RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_NONFRAG_IPV4_UDP | \
	 RTE_ETH_RSS_NONFRAG_IPV6_UDP)

/* A descriptor ring. Receive: [head, tail) is filled. Transmit: it waits to be freed. */
struct ring {
	struct strict_nic *nic;
	struct rte_mempool *pool;
	struct rte_mbuf *mbufs[STRICT_NIC_DESC_MAX];
	uint32_t sums[STRICT_NIC_DESC_MAX];
	uint32_t size, head, tail;
	uint32_t callers;
	uint32_t report_batch;
	bool interrupt_armed;
};

struct strict_nic {
	struct strict_nic_model model;
	struct strict_nic_state state;
	struct rte_device device;
	struct rte_eth_dev *eth; /* NULL once closed. */
	struct rte_intr_handle *interrupts;
	struct strict_nic *peer;
	struct ring rx[STRICT_NIC_MAX_QUEUES];
	struct ring tx[STRICT_NIC_MAX_QUEUES];
	struct rte_ether_addr mac;
	struct rte_ether_addr filters[MAX_FILTERS];
	uint8_t rss_key[RSS_KEY_LEN] __rte_aligned(4);
	uint8_t rss_table[RSS_TABLE_SIZE];
	rte_spinlock_t rx_lock;
	char name[RTE_ETH_NAME_MAX_LEN];
	uint16_t port;
	bool running;
	bool carrier;
	bool paused;
};

static const struct rte_driver driver = {.name = "net_strict"};

static __rte_format_printf(2, 3) int violate(struct strict_nic *nic, const char *format, ...)
{
	va_list arguments;

	if (nic->state.violations++ == 0) {
		va_start(arguments, format);
		vsnprintf(nic->state.first_violation, sizeof(nic->state.first_violation), format,
			  arguments);
		va_end(arguments);
	}
	return -EINVAL;
}

static struct strict_nic *
nic_of(const struct rte_eth_dev *eth)
{
	return eth->process_private;
}

static void
enter(struct ring *ring, const char *what)
{
	if (__atomic_fetch_add(&ring->callers, 1, __ATOMIC_ACQUIRE) != 0)
		violate(ring->nic, "two threads in one %s queue", what);
	if (!ring->nic->running)
		violate(ring->nic, "%s on a stopped port", what);
}

static void
leave(struct ring *ring)
{
	__atomic_fetch_sub(&ring->callers, 1, __ATOMIC_RELEASE);
}

static bool
passes_filters(const struct strict_nic *nic, const struct rte_ether_addr *to)
{
	if (nic->state.promiscuous || rte_is_broadcast_ether_addr(to))
		return true;
	if (!rte_is_multicast_ether_addr(to))
		return rte_is_same_ether_addr(to, &nic->mac);
	for (unsigned int i = 0; i < nic->state.multicast_addresses; i++)
		if (rte_is_same_ether_addr(to, &nic->filters[i]))
			return true;
	return nic->state.all_multicast;
}

/* Hashes the addresses and ports of untagged UDP over IPv4; the rest goes to queue 0. */
static unsigned int
choose_queue(const struct strict_nic *nic, const uint8_t *frame)
{
	const struct rte_eth_conf *conf = &nic->eth->data->dev_conf;
	bool with_ports = conf->rx_adv_conf.rss_conf.rss_hf & RTE_ETH_RSS_NONFRAG_IPV4_UDP;
	uint32_t tuple[3];

	if (conf->rxmode.mq_mode != RTE_ETH_MQ_RX_RSS || frame[12] != 8 || frame[13] != 0)
		return 0;
	memcpy(tuple, frame + RTE_ETHER_HDR_LEN + offsetof(struct rte_ipv4_hdr, src_addr),
	       sizeof(tuple));
	for (size_t i = 0; i < RTE_DIM(tuple); i++)
		tuple[i] = rte_be_to_cpu_32(tuple[i]);
	return nic
		->rss_table[rte_softrss(tuple, with_ports ? 3 : 2, nic->rss_key) % RSS_TABLE_SIZE];
}

static void
fill_descriptor(struct strict_nic *nic, const uint8_t *frame, uint32_t length)
{
	unsigned int queue = choose_queue(nic, frame);
	struct ring *ring = &nic->rx[queue];
	struct rte_mbuf *mbuf;

	if (ring->tail - ring->head == ring->size) {
		nic->state.missed++;
		return;
	}
	mbuf = ring->mbufs[ring->tail++ % ring->size];
	memcpy(rte_pktmbuf_append(mbuf, length), frame, length);
	mbuf->port = nic->port;
	nic->state.received[queue]++;
	if (ring->interrupt_armed) {
		eventfd_write(rte_intr_efds_index_get(nic->interrupts, (int)queue), 1);
		nic->state.interrupts++;
	}
}

void
strict_nic_deliver(struct strict_nic *nic, const void *frame, uint32_t length)
{
	uint8_t padded[MIN_FRAME] = {0};

	if (length < MIN_FRAME) {
		frame = memcpy(padded, frame, length);
		length = MIN_FRAME;
	}
	rte_spinlock_lock(&nic->rx_lock);
	if (!nic->running || !nic->carrier ||
	    length + RTE_ETHER_CRC_LEN > (uint32_t)nic->eth->data->mtu + FRAME_OVERHEAD)
		nic->state.missed++;
	else if (!passes_filters(nic, frame))
		nic->state.filtered++;
	else
		fill_descriptor(nic, frame, length);
	rte_spinlock_unlock(&nic->rx_lock);
}

static uint16_t
receive(void *queue, struct rte_mbuf **frames, uint16_t room)
{
	struct ring *ring = queue;
	uint16_t count = 0;

	enter(ring, "receive");
	/* Vector drivers round the burst down to their width. */
	if (room < 8)
		violate(ring->nic, "a receive burst of %u", room);
	rte_spinlock_lock(&ring->nic->rx_lock);
	while (count < room && ring->head != ring->tail) {
		struct rte_mbuf *fresh = rte_pktmbuf_alloc(ring->pool);

		if (fresh == NULL)
			break;
		frames[count++] = ring->mbufs[ring->head % ring->size];
		ring->mbufs[ring->head++ % ring->size] = fresh;
	}
	rte_spinlock_unlock(&ring->nic->rx_lock);
	leave(ring);
	return count;
}

static int
descriptor_status(void *queue, uint16_t offset)
{
	struct ring *ring = queue;
	bool filled;

	rte_spinlock_lock(&ring->nic->rx_lock);
	filled = ring->tail - ring->head > offset;
	rte_spinlock_unlock(&ring->nic->rx_lock);
	return filled ? RTE_ETH_RX_DESC_DONE : RTE_ETH_RX_DESC_AVAIL;
}

static uint32_t
sum_of(const struct rte_mbuf *segment)
{
	return rte_hash_crc(rte_pktmbuf_mtod(segment, const void *), segment->data_len, 0);
}

static void
check_fast_free(struct ring *ring, const struct rte_mbuf *segment)
{
	if (!(ring->nic->eth->data->dev_conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE))
		return;
	if (ring->pool == NULL)
		ring->pool = segment->pool;
	if (segment->pool != ring->pool)
		violate(ring->nic, "fast free with two mempools");
	if (rte_mbuf_refcnt_read(segment) != 1 || !RTE_MBUF_DIRECT(segment))
		violate(ring->nic, "fast free of a shared or attached mbuf");
}

static void
free_sent(struct ring *ring, uint32_t count)
{
	for (; count > 0 && ring->head != ring->tail; count--, ring->head++) {
		struct rte_mbuf *segment = ring->mbufs[ring->head % ring->size];

		if (sum_of(segment) != ring->sums[ring->head % ring->size])
			violate(ring->nic, "a frame changed while the port held it");
		check_fast_free(ring, segment);
		rte_pktmbuf_free_seg(segment);
	}
}

static bool
is_sendable(struct strict_nic *nic, const struct rte_mbuf *frame)
{
	uint64_t offloads = nic->eth->data->dev_conf.txmode.offloads;
	unsigned int before = nic->state.violations;
	uint32_t length = 0, segments = 0;

	for (const struct rte_mbuf *segment = frame; segment != NULL; segment = segment->next) {
		length += segment->data_len;
		segments++;
		if (segment->data_len == 0)
			violate(nic, "an empty segment");
		if (segment->data_off + segment->data_len > segment->buf_len)
			violate(nic, "a segment that overruns its buffer");
		if (rte_mem_virt2memseg_list(segment->buf_addr) == NULL)
			violate(nic, "a buffer that is not mapped for DMA");
	}
	if (length != frame->pkt_len || segments != frame->nb_segs)
		violate(nic, "a chain that disagrees with its first mbuf");
	if (segments > 1 && !(offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS))
		violate(nic, "a chain without the multi-segment offload");
	if (segments > STRICT_NIC_MAX_SEGS)
		violate(nic, "%u segments", segments);
	if (length < RTE_ETHER_HDR_LEN ||
	    length + RTE_ETHER_CRC_LEN > (uint32_t)nic->eth->data->mtu + FRAME_OVERHEAD)
		violate(nic, "a frame of %u bytes at MTU %u", length, nic->eth->data->mtu);
	if (frame->ol_flags & RTE_MBUF_F_TX_OFFLOAD_MASK)
		violate(nic, "an offload that was not configured");
	return nic->state.violations == before;
}

static void
send_frame(struct ring *ring, struct rte_mbuf *frame)
{
	struct strict_nic *nic = ring->nic;
	uint8_t copy[MAX_FRAME];

	if (!is_sendable(nic, frame)) {
		rte_pktmbuf_free(frame);
		return;
	}
	if (nic->peer != NULL && nic->carrier)
		strict_nic_deliver(nic->peer, rte_pktmbuf_read(frame, 0, frame->pkt_len, copy),
				   frame->pkt_len);
	__atomic_fetch_add(&nic->state.sent, 1, __ATOMIC_RELAXED);
	for (; frame != NULL; frame = frame->next, ring->tail++) {
		ring->mbufs[ring->tail % ring->size] = frame;
		ring->sums[ring->tail % ring->size] = sum_of(frame);
	}
}

static uint16_t
transmit(void *queue, struct rte_mbuf **frames, uint16_t count)
{
	struct ring *ring = queue;
	uint16_t limit = ring->nic->model.burst_limit, taken = 0;

	enter(ring, "transmit");
	if (ring->size - (ring->tail - ring->head) < TX_FREE_BATCH)
		free_sent(ring, TX_FREE_BATCH);
	while (!ring->nic->paused && taken < count && (limit == 0 || taken < limit) &&
	       ring->tail - ring->head + frames[taken]->nb_segs <= ring->size)
		send_frame(ring, frames[taken++]);
	if (taken < count)
		__atomic_fetch_add(&ring->nic->state.short_bursts, 1, __ATOMIC_RELAXED);
	leave(ring);
	return taken;
}

static int
clean_up(void *queue, uint32_t most __rte_unused)
{
	struct ring *ring = queue;
	uint32_t reported = ring->tail - ring->tail % ring->report_batch;
	int count = RTE_MAX((int32_t)(reported - ring->head), 0);

	if (!ring->nic->model.cleans_up)
		return -ENOTSUP;
	enter(ring, "transmit");
	count = ring->nic->paused ? 0 : count;
	free_sent(ring, count);
	leave(ring);
	return count;
}

static int
describe(struct rte_eth_dev *eth, struct rte_eth_dev_info *info)
{
	const struct strict_nic_model *model = &nic_of(eth)->model;
	const struct rte_eth_desc_lim limits = {
		.nb_min = STRICT_NIC_DESC_MIN,
		.nb_max = STRICT_NIC_DESC_MAX,
		.nb_align = STRICT_NIC_DESC_ALIGN,
		.nb_seg_max = STRICT_NIC_MAX_SEGS,
		.nb_mtu_seg_max = STRICT_NIC_MAX_SEGS,
	};

	info->rx_desc_lim = info->tx_desc_lim = limits;
	info->max_rx_queues = info->max_tx_queues = model->queues;
	info->max_mtu = model->max_mtu;
	info->max_rx_pktlen = model->max_mtu + FRAME_OVERHEAD;
	info->min_rx_bufsize = RX_BUFFER_UNIT;
	info->max_mac_addrs = 1;
	info->default_txconf.tx_rs_thresh = model->report_batch;
	info->hash_key_size = model->rss ? RSS_KEY_LEN : 0;
	info->reta_size = model->rss ? RSS_TABLE_SIZE : 0;
	info->flow_type_rss_offloads = model->rss ? RSS_TYPES : 0;
	info->tx_offload_capa = (model->fast_free ? RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE : 0) |
				(model->multi_segs ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS : 0);
	return 0;
}

static int
configure(struct rte_eth_dev *eth)
{
	const struct rte_eth_rss_conf *rss = &eth->data->dev_conf.rx_adv_conf.rss_conf;
	struct strict_nic *nic = nic_of(eth);

	if (rss->rss_key != NULL && rss->rss_key_len != RSS_KEY_LEN)
		return violate(nic, "an RSS key of %u bytes", rss->rss_key_len);
	for (unsigned int i = 0; i < RSS_KEY_LEN; i++)
		nic->rss_key[i] = rss->rss_key != NULL ? rss->rss_key[i] : 37 * i + 11;
	if (eth->data->dev_conf.rxmode.mq_mode != RTE_ETH_MQ_RX_NONE && !nic->model.rss)
		return violate(nic, "RSS on a port without it");
	if (eth->data->dev_conf.intr_conf.rxq && !nic->model.rx_interrupt)
		return -ENOTSUP;
	for (unsigned int i = 0; i < STRICT_NIC_MAX_QUEUES; i++)
		nic->rx[i].size = nic->tx[i].size = 0;
	return 0;
}

static int
set_up_rx(struct rte_eth_dev *eth, uint16_t queue, uint16_t size, unsigned int socket __rte_unused,
	  const struct rte_eth_rxconf *conf __rte_unused, struct rte_mempool *pool)
{
	struct strict_nic *nic = nic_of(eth);
	uint32_t room = RTE_ALIGN_FLOOR(rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM,
					RX_BUFFER_UNIT);

	if (room < (uint32_t)eth->data->mtu + FRAME_OVERHEAD)
		return violate(nic, "buffers of %u bytes at MTU %u", room, eth->data->mtu);
	nic->rx[queue] = (struct ring){.nic = nic, .pool = pool, .size = size};
	eth->data->rx_queues[queue] = &nic->rx[queue];
	return 0;
}

static int
set_up_tx(struct rte_eth_dev *eth, uint16_t queue, uint16_t size, unsigned int socket __rte_unused,
	  const struct rte_eth_txconf *conf)
{
	struct strict_nic *nic = nic_of(eth);

	nic->tx[queue] = (struct ring){.nic = nic, .size = size};
	nic->tx[queue].report_batch = RTE_MAX(conf->tx_rs_thresh, 1);
	eth->data->tx_queues[queue] = &nic->tx[queue];
	return 0;
}

static int
start(struct rte_eth_dev *eth)
{
	struct strict_nic *nic = nic_of(eth);
	uint16_t queues = eth->data->nb_rx_queues;

	for (unsigned int i = 0; i < queues; i++)
		if (nic->rx[i].size == 0 || nic->tx[i].size == 0)
			return violate(nic, "start before queue %u is set up", i);
	for (unsigned int i = 0; i < queues; i++) {
		struct ring *ring = &nic->rx[i];

		ring->head = ring->tail = 0;
		if (rte_pktmbuf_alloc_bulk(ring->pool, ring->mbufs, ring->size) != 0)
			return violate(nic, "too few mbufs to fill receive queue %u", i);
		eth->data->rx_queue_state[i] = RTE_ETH_QUEUE_STATE_STARTED;
		eth->data->tx_queue_state[i] = RTE_ETH_QUEUE_STATE_STARTED;
	}
	if (eth->data->dev_conf.intr_conf.rxq) {
		rte_intr_efd_enable(nic->interrupts, queues);
		rte_intr_vec_list_alloc(nic->interrupts, NULL, queues);
		for (int i = 0; i < queues; i++)
			rte_intr_vec_list_index_set(nic->interrupts, i,
						    RTE_INTR_VEC_RXTX_OFFSET + i);
	}
	for (unsigned int i = 0; i < RSS_TABLE_SIZE; i++)
		nic->rss_table[i] = i % queues;
	nic->running = true;
	return 0;
}

static int
set_rss_table(struct rte_eth_dev *eth, struct rte_eth_rss_reta_entry64 *table, uint16_t size)
{
	struct strict_nic *nic = nic_of(eth);

	if (size != RSS_TABLE_SIZE || !nic->running)
		return violate(nic, "an RSS table of %u entries, or before the start", size);
	for (unsigned int i = 0; i < size; i++)
		nic->rss_table[i] =
			table[i / RTE_ETH_RETA_GROUP_SIZE].reta[i % RTE_ETH_RETA_GROUP_SIZE];
	return 0;
}

static int
stop(struct rte_eth_dev *eth)
{
	struct strict_nic *nic = nic_of(eth);

	if (!nic->running)
		return 0;
	rte_spinlock_lock(&nic->rx_lock);
	nic->running = false;
	rte_spinlock_unlock(&nic->rx_lock);
	for (unsigned int i = 0; i < eth->data->nb_rx_queues; i++) {
		if (nic->rx[i].callers != 0 || nic->tx[i].callers != 0)
			violate(nic, "stop during a burst call");
		rte_pktmbuf_free_bulk(nic->rx[i].mbufs, nic->rx[i].size);
		free_sent(&nic->tx[i], nic->tx[i].size);
		nic->rx[i].interrupt_armed = false;
	}
	if (eth->data->dev_conf.intr_conf.rxq) {
		rte_intr_efd_disable(nic->interrupts);
		rte_intr_vec_list_free(nic->interrupts);
	}
	/* A reset clears the multicast table, and ethdev does not restore it. */
	nic->state.multicast_addresses = 0;
	return 0;
}

static int
close_port(struct rte_eth_dev *eth)
{
	stop(eth);
	nic_of(eth)->eth = NULL;
	return 0;
}

static int
update_link(struct rte_eth_dev *eth, int wait)
{
	struct strict_nic *nic = nic_of(eth);
	struct rte_eth_link link = {
		.link_speed = RTE_ETH_SPEED_NUM_25G,
		.link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
		.link_status = nic->running && nic->carrier,
	};

	if (wait && !nic->carrier)
		violate(nic, "a wait for a link that is down, which takes seconds");
	return rte_eth_linkstatus_set(eth, &link);
}

static int
set_mac(struct rte_eth_dev *eth, struct rte_ether_addr *mac)
{
	if (nic_of(eth)->model.fixed_mac)
		return -ENOTSUP;
	nic_of(eth)->mac = *mac;
	return 0;
}

static int
set_multicast_list(struct rte_eth_dev *eth, struct rte_ether_addr *list, uint32_t count)
{
	struct strict_nic *nic = nic_of(eth);

	if (count > nic->model.multicast_filters || count > MAX_FILTERS)
		return nic->model.multicast_filters == 0 ? -ENOTSUP : -ENOSPC;
	for (uint32_t i = 0; i < count; i++) {
		if (!rte_is_multicast_ether_addr(&list[i]))
			return violate(nic, "a unicast address in the multicast list");
		nic->filters[i] = list[i];
	}
	nic->state.multicast_addresses = count;
	return 0;
}

#define MODE_SWITCH(name, mode, value)           \
	static int name(struct rte_eth_dev *eth) \
	{                                        \
		nic_of(eth)->state.mode = value; \
		return 0;                        \
	}

MODE_SWITCH(enable_promiscuous, promiscuous, true)
MODE_SWITCH(disable_promiscuous, promiscuous, false)
MODE_SWITCH(enable_all_multicast, all_multicast, true)
MODE_SWITCH(disable_all_multicast, all_multicast, false)

static int
set_flow_control(struct rte_eth_dev *eth, struct rte_eth_pfc_conf *conf)
{
	struct strict_nic *nic = nic_of(eth);

	if (!nic->model.flow_control)
		return -ENOTSUP;
	if (conf->fc.mode == RTE_ETH_FC_NONE) {
		nic->state.paused_priorities &= ~(1u << conf->priority);
		return 0;
	}
	if (conf->fc.high_water <= conf->fc.low_water || conf->fc.pause_time == 0)
		return violate(nic, "flow control without thresholds or a pause time");
	nic->state.paused_priorities |= 1u << conf->priority;
	return 0;
}

static int
arm_interrupt(struct rte_eth_dev *eth, uint16_t queue, bool armed)
{
	struct strict_nic *nic = nic_of(eth);

	if (!eth->data->dev_conf.intr_conf.rxq || !nic->running)
		return violate(nic, "a receive interrupt that is not configured");
	rte_spinlock_lock(&nic->rx_lock);
	nic->rx[queue].interrupt_armed = armed;
	rte_spinlock_unlock(&nic->rx_lock);
	return 0;
}

static int
enable_interrupt(struct rte_eth_dev *eth, uint16_t queue)
{
	return arm_interrupt(eth, queue, true);
}

static int
disable_interrupt(struct rte_eth_dev *eth, uint16_t queue)
{
	return arm_interrupt(eth, queue, false);
}

static const struct eth_dev_ops operations = {
	.dev_infos_get = describe,
	.dev_configure = configure,
	.rx_queue_setup = set_up_rx,
	.tx_queue_setup = set_up_tx,
	.tx_done_cleanup = clean_up,
	.dev_start = start,
	.dev_stop = stop,
	.dev_close = close_port,
	.reta_update = set_rss_table,
	.link_update = update_link,
	.mac_addr_set = set_mac,
	.set_mc_addr_list = set_multicast_list,
	.promiscuous_enable = enable_promiscuous,
	.promiscuous_disable = disable_promiscuous,
	.allmulticast_enable = enable_all_multicast,
	.allmulticast_disable = disable_all_multicast,
	.priority_flow_ctrl_set = set_flow_control,
	.rx_queue_intr_enable = enable_interrupt,
	.rx_queue_intr_disable = disable_interrupt,
};

struct strict_nic *
strict_nic_create(const char *name, const struct strict_nic_model *model)
{
	struct strict_nic *nic = calloc(1, sizeof(*nic));
	struct rte_eth_dev *eth = nic == NULL ? NULL : rte_eth_dev_allocate(name);

	if (eth == NULL) {
		free(nic);
		return NULL;
	}
	nic->model = *model;
	nic->eth = eth;
	nic->port = eth->data->port_id;
	nic->carrier = true;
	nic->mac = (struct rte_ether_addr){{0x02, 0x53, 0, 0, 0, nic->port + 1}};
	snprintf(nic->name, sizeof(nic->name), "%s", name);
	nic->device = (struct rte_device){.name = nic->name, .driver = &driver};
	nic->interrupts = rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE);
	rte_intr_type_set(nic->interrupts, RTE_INTR_HANDLE_VFIO_MSIX);
	eth->intr_handle = nic->interrupts;
	eth->device = &nic->device;
	eth->process_private = nic;
	eth->dev_ops = &operations;
	eth->rx_pkt_burst = receive;
	eth->tx_pkt_burst = transmit;
	eth->rx_descriptor_status = descriptor_status;
	eth->data->mac_addrs = rte_zmalloc(NULL, sizeof(nic->mac), 0);
	eth->data->mac_addrs[0] = nic->mac;
	rte_eth_dev_probing_finish(eth);
	return nic;
}

void
strict_nic_destroy(struct strict_nic *nic)
{
	if (nic->peer != NULL)
		nic->peer->peer = NULL;
	if (nic->eth != NULL) {
		rte_eth_dev_stop(nic->port);
		rte_eth_dev_close(nic->port);
	}
	rte_intr_instance_free(nic->interrupts);
	free(nic);
}

uint16_t
strict_nic_port(const struct strict_nic *nic)
{
	return nic->port;
}

const struct strict_nic_state *
strict_nic_state(const struct strict_nic *nic)
{
	return &nic->state;
}

void
strict_nic_connect(struct strict_nic *one, struct strict_nic *other)
{
	one->peer = other;
	other->peer = one;
}

void
strict_nic_set_carrier(struct strict_nic *nic, bool up)
{
	nic->carrier = up;
}

void
strict_nic_pause(struct strict_nic *nic, bool paused)
{
	nic->paused = paused;
}
