/* SPDX-License-Identifier: BSD-3-Clause */

/* The modes on raw packet QPs: io, macswap, rxonly and txonly. */

#include <rte_errno.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "fwd.h"

/* The addresses and port that testpmd generates with: RFC 2544's range, and "discard". */
#define TX_SOURCE RTE_IPV4(198u, 18, 0, 1)
#define TX_DESTINATION RTE_IPV4(198u, 18, 0, 2)
#define TX_UDP_PORT 9
#define MAX_UNSENT UINT64_C(128)

static void
remove_flow(struct rte_rdma_flow **flow)
{
	if (*flow != NULL)
		rte_rdma_destroy_flow(*flow);
	*flow = NULL;
}

/* A NULL mac stands for every frame. */
static int
add_flow(struct port *port, struct rte_rdma_flow **flow, const uint8_t *mac)
{
	struct rte_rdma_flow_attr attr =
		RTE_RDMA_INIT(attr, .port_num = 1,
			      .type = mac == NULL ? RTE_RDMA_FLOW_PROMISCUOUS : RTE_RDMA_FLOW_MAC);

	if (mac != NULL)
		memcpy(attr.dst_mac, mac, sizeof(attr.dst_mac));
	if (*flow == NULL)
		*flow = rte_rdma_create_flow(port->queues[0].qp, &attr);
	return *flow == NULL ? port_error(port, "add a steering rule", -rte_errno) : 0;
}

int
set_promiscuous(struct port *port, bool on)
{
	int rc = 0;

	if (on)
		rc = add_flow(port, &port->promiscuous_flow, NULL);
	else
		remove_flow(&port->promiscuous_flow);
	port->promiscuous = port->promiscuous_flow != NULL;
	return rc;
}

int
set_rss(struct port *port, const struct rss *rss)
{
	uint32_t table[RETA_SIZE];
	const struct rte_rdma_rss_conf conf = RTE_RDMA_INIT(
		conf, .hash_types = rss->types, .hash_fn = rss->function,
		.key = rss->has_key ? rss->key : NULL,
		.key_len = rss->has_key ? sizeof(rss->key) : 0, .table = table,
		.table_size = RETA_SIZE, .default_qpn = rte_rdma_qp_num(port->queues[0].qp));
	bool spreads = rss->types != 0 && options.queues > 1;
	int rc;

	for (unsigned int i = 0; i < RETA_SIZE; i++)
		table[i] = rte_rdma_qp_num(port->queues[rss->reta[i]].qp);
	rc = rte_rdma_set_rss(port->queues[0].qp, spreads ? &conf : NULL);
	if (rc != 0)
		return port_error(port, "set the RSS context", rc);
	port->rss = *rss;
	return 0;
}

static int
open_raw(struct port *port)
{
	static const uint8_t broadcast[] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
	const struct rss rss = port->rss;
	int rc;

	FOREACH_QUEUE(queue, port)
	{
		struct rte_rdma_qp_init_attr attr;

		rc = prepare_qp(queue, &attr);
		if (rc != 0)
			return rc;
		attr.flags |= RTE_RDMA_QP_DELAY_DROP;
		/* A device whose mbufs all wait for its partner has none to send with. */
		if (queue->partner->port != port)
			attr.recv_pool = pool;
		queue->qp = frame_raw_qp_create(port->pd, &attr);
		if (queue->qp == NULL)
			return port_error(port, "create a raw packet QP", -rte_errno);
		frame_sender_attach(&queue->tunnel.sender, queue->qp, options.tx_depth);
		queue->tunnel.sender.max_len = port->attr.max_frame_len;
		queue->tunnel.receiver.max_len = UINT32_MAX;
		queue->tunnel.receiver.scatter = true;
	}
	rc = set_rss(port, &rss);
	if (rc == 0)
		rc = add_flow(port, &port->own_flow, port->attr.mac);
	if (rc == 0)
		rc = add_flow(port, &port->broadcast_flow, broadcast);
	return rc != 0 ? rc : set_promiscuous(port, port->promiscuous);
}

static void
close_raw(struct port *port)
{
	remove_flow(&port->promiscuous_flow);
	remove_flow(&port->broadcast_flow);
	remove_flow(&port->own_flow);
	if (port->queues[0].qp != NULL)
		rte_rdma_set_rss(port->queues[0].qp, NULL);
	close_queues(port);
}

bool
mode_is_raw(const struct mode *mode)
{
	return mode->open == open_raw;
}

static void
send_or_drop(struct queue *queue, struct rte_mbuf **frames, uint16_t n)
{
	uint16_t sent = n == 0 ? 0 : frame_send(&queue->tunnel.sender, frames, n);

	if (unlikely(sent < n)) {
		queue->dropped += n - sent;
		rte_pktmbuf_free_bulk(frames + sent, n - sent);
	}
}

/* No more than the partner can send soon: the rest waits in the port, and takes no mbufs. */
static uint16_t
receive_for_partner(struct queue *queue, struct rte_mbuf **frames)
{
	struct frame_sender *sender = &queue->partner->tunnel.sender;
	uint32_t most = RTE_MIN(sender->depth, RTE_MAX(2 * options.burst, MAX_UNSENT));
	uint32_t room = most - RTE_MIN(most, frame_sender_reap(sender));

	return frame_receive(&queue->tunnel.receiver, frames, RTE_MIN(room, options.burst));
}

static uint16_t
forward_io(struct queue *queue)
{
	struct rte_mbuf *frames[MAX_BURST];
	uint16_t n = receive_for_partner(queue, frames);

	send_or_drop(queue->partner, frames, n);
	return n;
}

static uint16_t
forward_macswap(struct queue *queue)
{
	struct rte_mbuf *frames[MAX_BURST];
	uint16_t n = receive_for_partner(queue, frames);

	for (uint16_t i = 0; i < n; i++) {
		struct rte_ether_hdr *eth = rte_pktmbuf_mtod(frames[i], struct rte_ether_hdr *);

		RTE_SWAP(eth->dst_addr, eth->src_addr);
	}
	send_or_drop(queue->partner, frames, n);
	return n;
}

static uint16_t
forward_rxonly(struct queue *queue)
{
	struct rte_mbuf *frames[MAX_BURST];
	uint16_t n = frame_receive(&queue->tunnel.receiver, frames, options.burst);

	rte_pktmbuf_free_bulk(frames, n);
	return n;
}

static void
write_frame(struct queue *queue, struct rte_mbuf *frame)
{
	struct rte_ether_hdr *eth = rte_pktmbuf_mtod(frame, struct rte_ether_hdr *);
	struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)(eth + 1);
	struct rte_udp_hdr *udp = (struct rte_udp_hdr *)(ip + 1);
	uint16_t ip_len = options.tx_len - sizeof(*eth);

	frame->pkt_len = frame->data_len = options.tx_len;
	memset(ip, 0, ip_len);
	memcpy(&eth->dst_addr, options.eth_peer, sizeof(eth->dst_addr));
	memcpy(&eth->src_addr, queue->port->attr.mac, sizeof(eth->src_addr));
	eth->ether_type = RTE_BE16(RTE_ETHER_TYPE_IPV4);
	ip->version_ihl = RTE_IPV4_VHL_DEF;
	ip->total_length = rte_cpu_to_be_16(ip_len);
	ip->time_to_live = IPDEFTTL;
	ip->next_proto_id = IPPROTO_UDP;
	ip->src_addr = rte_cpu_to_be_32(TX_SOURCE + (queue->next_flow << 8));
	ip->dst_addr = RTE_BE32(TX_DESTINATION);
	ip->hdr_checksum = rte_ipv4_cksum(ip);
	udp->src_port = udp->dst_port = RTE_BE16(TX_UDP_PORT);
	udp->dgram_len = rte_cpu_to_be_16(ip_len - sizeof(*ip));
	if (++queue->next_flow == options.tx_flows)
		queue->next_flow = 0;
}

void
generate_burst(struct queue *queue)
{
	struct frame_sender *sender = &queue->partner->tunnel.sender;
	uint32_t room = sender->depth - frame_sender_reap(sender);
	uint16_t n = RTE_MIN(room, options.burst);
	struct rte_mbuf *frames[MAX_BURST];

	if (n > 0 && rte_pktmbuf_alloc_bulk(pool, frames, n) == 0) {
		for (uint16_t i = 0; i < n; i++)
			write_frame(queue->partner, frames[i]);
		send_or_drop(queue->partner, frames, n);
	}
}

/* Frames left in the receive queue would keep mbufs that the device may need in order to send. */
static uint16_t
forward_txonly(struct queue *queue)
{
	generate_burst(queue);
	return forward_rxonly(queue);
}

const struct mode mode_io = {"io", open_raw, close_raw, forward_io};
const struct mode mode_macswap = {"macswap", open_raw, close_raw, forward_macswap};
const struct mode mode_rxonly = {"rxonly", open_raw, close_raw, forward_rxonly};
const struct mode mode_txonly = {"txonly", open_raw, close_raw, forward_txonly};
