/* SPDX-License-Identifier: BSD-3-Clause */

/* The burst calls, and the alarm that stands in for them. */

#include <rte_alarm.h>
#include <rte_cycles.h>

#include <rte_rdmadev_driver.h>

#include "rdma_ethdev.h"

#define IDLE_ALARM_US 1000
#define BUSY_ALARM_US 10000
#define DRAIN_STEP_US 100
#define DRAIN_MS 200

#define HINT_GET(hint) __atomic_load_n(&(hint), __ATOMIC_RELAXED)
#define HINT_SET(hint, value) __atomic_store_n(&(hint), value, __ATOMIC_RELAXED)

static inline void
poll_engine(struct poller *poller)
{
	HINT_SET(poller->polled, true);
	rte_rdma_engine_poll(poller->engine);
}

/* An engine that has no receive queue is polled by one of those that have. */
static inline void
poll_engines_of(struct queue_pair *queue)
{
	const struct rte_eth_dev_data *data = rte_eth_devices[queue->tunnel.receiver.port].data;
	struct net_rdma *port = data->dev_private;

	for (struct poller *poller = queue->poller; poller < port->pollers + port->nb_engines;
	     poller += data->nb_rx_queues)
		poll_engine(poller);
}

static __rte_always_inline uint16_t
take_frames(struct queue_pair *queue, struct rte_mbuf **frames, uint16_t n, bool reliable)
{
	return reliable ? tunnel_receive(&queue->tunnel, frames, n) :
			  frame_receive(&queue->tunnel.receiver, frames, n);
}

/* A backlog is served first: a poll would only add to it. */
static __rte_always_inline uint16_t
receive(struct queue_pair *queue, struct rte_mbuf **frames, uint16_t n, bool reliable)
{
	uint16_t taken = take_frames(queue, frames, n, reliable);

	HINT_SET(queue->poller->backlogged, taken == n);
	if (taken < n) {
		poll_engines_of(queue);
		taken += take_frames(queue, frames + taken, n - taken, reliable);
	}
	return taken;
}

static inline void
push_frames(struct queue_pair *queue)
{
	const struct frame_sender *sender = &queue->tunnel.sender;
	bool can_wait =
		HINT_GET(queue->poller->backlogged) &&
		HINT_GET(sender->posted) - HINT_GET(sender->completed) < queue->tx_depth / 2u;

	HINT_SET(queue->poller->backlogged, false);
	if (!can_wait)
		poll_engine(queue->poller);
}

static uint16_t
raw_rx_burst(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	return receive(queue, frames, n, false);
}

static uint16_t
rc_rx_burst(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	return receive(queue, frames, n, true);
}

/* A short count must mean that the port below is full, not that the engine is behind or taken. */
static __rte_noinline uint16_t
send_after_polls(struct queue_pair *queue, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t dev_id = rte_rdma_qp_dev_id(queue->tunnel.sender.qp), taken = 0, more;
	bool had_work;

	do {
		uint64_t due = rte_rdma_engine_deadline(queue->poller->engine);

		had_work = due <= rte_rdma_dev_time_ns(dev_id);
		poll_engine(queue->poller);
		more = frame_send(&queue->tunnel.sender, frames + taken, n - taken);
		taken += more;
	} while (taken < n && (had_work || more != 0));
	return taken;
}

static uint16_t
raw_tx_burst(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	struct queue_pair *pair = queue;
	uint16_t taken = frame_send(&pair->tunnel.sender, frames, n);

	if (unlikely(taken < n))
		taken += send_after_polls(pair, frames + taken, n - taken);
	push_frames(pair);
	return taken;
}

static uint16_t
rc_tx_burst(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	n = tunnel_send(&((struct queue_pair *)queue)->tunnel, frames, n);
	push_frames(queue);
	return n;
}

void
net_rdma_set_bursts(struct rte_eth_dev *eth)
{
	eth->rx_pkt_burst = port_of(eth)->reliable ? rc_rx_burst : raw_rx_burst;
	eth->tx_pkt_burst = port_of(eth)->reliable ? rc_tx_burst : raw_tx_burst;
}

void
net_rdma_poll_engines(struct net_rdma *port)
{
	for (uint16_t i = 0; i < port->nb_engines; i++)
		rte_rdma_engine_poll(port->pollers[i].engine);
}

/* Give what the burst calls have accepted a moment to leave. */
void
net_rdma_drain(struct net_rdma *port)
{
	uint64_t until = rte_get_timer_cycles() + rte_get_timer_hz() * DRAIN_MS / MS_PER_S;

	for (;;) {
		uint32_t outstanding = 0;

		net_rdma_poll_engines(port);
		for (uint16_t i = 0; i < port->eth->data->nb_tx_queues; i++) {
			struct tunnel *tunnel = &port->queues[i].tunnel;

			outstanding += port->reliable ? tunnel_outstanding(tunnel) :
							frame_sender_reap(&tunnel->sender);
		}
		if (outstanding == 0 || rte_get_timer_cycles() > until)
			return;
		rte_delay_us_sleep(DRAIN_STEP_US);
	}
}

static void
on_alarm(void *arg)
{
	struct net_rdma *port = arg;
	struct rte_eth_dev *eth = port->eth;
	bool neglected = false;

	for (uint16_t i = 0; port->reliable && i < eth->data->nb_rx_queues; i++)
		tunnel_maintain(&port->queues[i].tunnel);
	for (uint16_t i = 0; i < port->nb_engines; i++) {
		if (!__atomic_exchange_n(&port->pollers[i].polled, false, __ATOMIC_RELAXED)) {
			rte_rdma_engine_poll(port->pollers[i].engine);
			neglected = true;
		}
	}
	if (rte_eal_alarm_set(neglected ? IDLE_ALARM_US : BUSY_ALARM_US, on_alarm, port) != 0)
		PMD_LOG(ERR, eth->data->name, "the alarm is lost: stop and start the port");
	/* Last, because the callback may stop the port. */
	if (eth->data->dev_conf.intr_conf.lsc && net_rdma_link_update(eth, 0) == 0)
		rte_eth_dev_callback_process(eth, RTE_ETH_EVENT_INTR_LSC, NULL);
}

int
net_rdma_start_alarm(struct net_rdma *port)
{
	return rte_eal_alarm_set(IDLE_ALARM_US, on_alarm, port);
}

void
net_rdma_stop_alarm(struct net_rdma *port)
{
	rte_eal_alarm_cancel(on_alarm, port);
}
