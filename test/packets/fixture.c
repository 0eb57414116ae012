/* SPDX-License-Identifier: BSD-3-Clause */

#include <stdlib.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_thash.h>
#include <rte_udp.h>

#include "fixture.h"
#include "roce_flow.h"

#define RING_SIZE 2048
#define POOL_SIZE 8191

const uint8_t OTHER_MAC[6] = {2, 0, 0, 0, 0, 0x99};
struct host hosts[2];
struct wire wire;
struct rte_mempool *pool;

static FILE *log_file;

void
start_eal(void)
{
	/* Five lcores share whatever CPUs there are. */
	char lcores[2048], *argv[] = {"test",
				      "--no-huge",
				      "-m",
				      "1024",
				      "--no-pci",
				      "--no-shconf",
				      "--no-telemetry",
				      "--log-level=lib.eal:error",
				      lcores};
	int len = snprintf(lcores, sizeof(lcores), "--lcores=(0-4)@(");
	cpu_set_t allowed;

	assert_int_equal(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
	for (int cpu = 0, used = 0; cpu < CPU_SETSIZE && used < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			len += snprintf(lcores + len, sizeof(lcores) - len, used++ ? ",%d" : "%d",
					cpu);
	snprintf(lcores + len, sizeof(lcores) - len, ")");
	assert_true(rte_eal_init(RTE_DIM(argv), argv) >= 0);
	pool = rte_pktmbuf_pool_create("test", POOL_SIZE, 64, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
	assert_non_null(pool);
}

static struct rte_ring *
make_ring(unsigned int host, const char *direction, unsigned int queue)
{
	char name[RTE_RING_NAMESIZE];
	struct rte_ring *ring;

	snprintf(name, sizeof(name), "h%u_%s%u", host, direction, queue);
	ring = rte_ring_create(name, RING_SIZE, 0, RING_F_SP_ENQ | RING_F_SC_DEQ);
	assert_non_null(ring);
	return ring;
}

/* As an application would, before it embeds a device. */
static void
start_port(uint16_t port, uint16_t queues)
{
	assert_int_equal(rte_eth_dev_configure(port, queues, queues, &(struct rte_eth_conf){0}), 0);
	for (uint16_t i = 0; i < queues; i++) {
		assert_int_equal(rte_eth_rx_queue_setup(port, i, 0, 0, NULL, pool), 0);
		assert_int_equal(rte_eth_tx_queue_setup(port, i, 0, 0, NULL), 0);
	}
	assert_int_equal(rte_eth_dev_start(port), 0);
}

struct host *
open_host(unsigned int index, uint16_t port_queues, const char *args)
{
	struct rte_rdma_port_attr attr = RTE_RDMA_INIT(attr);
	struct rte_rdma_dev_info info = RTE_RDMA_INIT(info);
	struct host *host = &hosts[index];
	char devargs[256];
	int port;

	*host = (struct host){.nb_queues = port_queues, .dev = -1};
	for (uint16_t i = 0; i < port_queues; i++) {
		host->rx[i] = make_ring(index, "rx", i);
		host->tx[i] = make_ring(index, "tx", i);
	}
	snprintf(host->name, sizeof(host->name), "h%u", index);
	port = rte_eth_from_rings(host->name, host->rx, port_queues, host->tx, port_queues, 0);
	assert_true(port >= 0);
	host->port = port;
	if (strstr(args, "embedded") != NULL)
		start_port(port, port_queues);
	snprintf(host->name, sizeof(host->name), "net_ring_h%u", index);
	snprintf(host->ip, sizeof(host->ip), "192.0.2.%u", index + 1);
	snprintf(devargs, sizeof(devargs), "rdma_soft%u,port=%s,ip=%s/24%s%s", index, host->name,
		 host->ip, args[0] == '\0' ? "" : ",", args);
	host->dev = rte_rdma_dev_create(devargs);
	assert_true(host->dev >= 0);
	assert_int_equal(rte_rdma_dev_start(host->dev), 0);
	assert_int_equal(rte_rdma_dev_info_get(host->dev, &info), 0);
	assert_int_equal(rte_rdma_query_port(host->dev, 1, &attr), 0);
	host->nb_engines = info.nb_engines;
	host->embedded = info.features & RTE_RDMA_FEATURE_EMBEDDED;
	memcpy(host->mac, attr.mac, sizeof(host->mac));
	host->pd = rte_rdma_alloc_pd(host->dev);
	host->memory = calloc(1, MEMORY_LEN);
	host->mr = rte_rdma_reg_mr(host->pd, host->memory, MEMORY_LEN,
				   RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_REMOTE_WRITE);
	assert_non_null(host->mr);
	return host;
}

static void
empty_rings(struct host *host)
{
	void *frame;

	for (uint16_t i = 0; i < host->nb_queues; i++)
		while (rte_ring_dequeue(host->rx[i], &frame) == 0 ||
		       rte_ring_dequeue(host->tx[i], &frame) == 0)
			rte_pktmbuf_free(frame);
}

void
close_host(struct host *host)
{
	if (host->nb_queues == 0)
		return;
	empty_rings(host);
	if (host->dev >= 0)
		assert_int_equal(rte_rdma_dev_close(host->dev), 0);
	empty_rings(host);
	assert_int_equal(rte_eal_hotplug_remove("vdev", host->name), 0);
	for (uint16_t i = 0; i < host->nb_queues; i++) {
		rte_ring_free(host->rx[i]);
		rte_ring_free(host->tx[i]);
	}
	free(host->memory);
	*host = (struct host){0};
}

int
tear_down(void **state __rte_unused)
{
	static unsigned int leaked;
	unsigned int before = leaked;

	rte_openlog_stream(NULL);
	close_host(&hosts[0]);
	close_host(&hosts[1]);
	wire = (struct wire){0};
	leaked = rte_mempool_in_use_count(pool);
	assert_int_equal(leaked, before);
	return 0;
}

void
poll_host(struct host *host)
{
	for (uint16_t i = 0; i < host->nb_engines; i++) {
		struct rte_rdma_engine *engine = rte_rdma_engine_get(host->dev, i);
		uint16_t queue = i % host->nb_queues, n;
		struct rte_mbuf *frames[32];

		if (!host->embedded) {
			rte_rdma_engine_poll(engine);
			continue;
		}
		n = rte_ring_dequeue_burst(host->rx[queue], (void **)frames, RTE_DIM(frames), NULL);
		rte_pktmbuf_free_bulk(frames, rte_rdma_engine_input(engine, frames, n));
		n = rte_rdma_engine_output(engine, frames, RTE_DIM(frames));
		assert_int_equal(rte_ring_enqueue_burst(host->tx[queue], (void **)frames, n, NULL),
				 n);
	}
}

static uint32_t
wire_random(void)
{
	wire.random = wire.random * UINT64_C(6364136223846793005) + 1;
	return wire.random >> 33;
}

static uint32_t
nic_hash(const struct rte_mbuf *frame)
{
	const struct rte_ether_hdr *eth = rte_pktmbuf_mtod(frame, const struct rte_ether_hdr *);
	uint32_t tuple[3], key[ROCE_RSS_KEY_LEN / 4];

	if (eth->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV4))
		return 0;
	memcpy(key, roce_rss_default_key, sizeof(key));
	memcpy(tuple, (const uint8_t *)(eth + 1) + offsetof(struct rte_ipv4_hdr, src_addr),
	       sizeof(tuple));
	for (unsigned int i = 0; i < RTE_DIM(tuple); i++)
		tuple[i] = rte_be_to_cpu_32(tuple[i]);
	return rte_softrss(tuple, RTE_DIM(tuple), (uint8_t *)key);
}

/* Like a real wire, it carries bytes: what arrives is a new mbuf. */
void
move_frames(struct host *from, struct host *to)
{
	for (uint16_t i = 0; i < from->nb_queues; i++) {
		void *frame;

		while (rte_ring_dequeue(from->tx[i], &frame) == 0) {
			uint16_t queue = (wire.scatter ? wire_random() : i) % to->nb_queues;

			if (wire.hashes)
				queue = nic_hash(frame) % RTE_ETH_RETA_GROUP_SIZE % to->nb_queues;
			if (wire.watch != NULL)
				wire.watch(frame);
			if (rte_ring_full(to->rx[queue]) ||
			    (wire.lose_one_in != 0 && wire_random() % wire.lose_one_in == 0))
				wire.lost++;
			else
				inject(to, queue, rte_pktmbuf_copy(frame, pool, 0, UINT32_MAX));
			rte_pktmbuf_free(frame);
		}
	}
}

void
step(void)
{
	for (unsigned int i = 0; i < RTE_DIM(hosts); i++) {
		poll_host(&hosts[i]);
		if (hosts[!i].nb_queues != 0)
			move_frames(&hosts[i], &hosts[!i]);
	}
}

uint64_t
deadline(void)
{
	return rte_get_timer_cycles() + PATIENCE_S * rte_get_timer_hz();
}

static void
bring_to_rts(struct rte_rdma_qp *qp, struct rte_rdma_qp_attr attr, const uint32_t masks[3])
{
	attr.size = sizeof(attr);
	attr.port_num = 1;
	for (unsigned int i = 0; i < 3; i++) {
		attr.qp_state = RTE_RDMA_QPS_INIT + i;
		assert_int_equal(rte_rdma_modify_qp(qp, &attr, RTE_RDMA_QP_STATE | masks[i]), 0);
	}
}

static struct rte_rdma_cq *
make_cq(const struct host *host, uint32_t entries)
{
	struct rte_rdma_cq_attr attr = RTE_RDMA_INIT(attr, .cqe = entries);
	struct rte_rdma_cq *cq = rte_rdma_create_cq(host->dev, &attr);

	assert_non_null(cq);
	return cq;
}

struct endpoint
open_endpoint(struct host *host, struct rte_rdma_qp_init_attr attr)
{
	static const uint32_t raw[3] = {RTE_RDMA_QP_PORT};
	static const uint32_t ud[3] = {RTE_RDMA_QP_PORT | RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_QKEY,
				       0, RTE_RDMA_QP_SQ_PSN};
	uint32_t depth = attr.cap.max_recv_wr != 0 ? attr.cap.max_recv_wr : DEPTH;
	struct endpoint end = {host, make_cq(host, DEPTH), make_cq(host, depth)};

	attr.size = sizeof(attr);
	attr.send_cq = end.send_cq;
	attr.recv_cq = end.recv_cq;
	attr.cap = (struct rte_rdma_qp_cap){DEPTH, depth, 8, 2, 128};
	end.qp = rte_rdma_create_qp(host->pd, &attr);
	assert_non_null(end.qp);
	end.qpn = attr.qp_num;
	end.engine = attr.engine;
	if (attr.qp_type == RTE_RDMA_QPT_RAW_PACKET || attr.qp_type == RTE_RDMA_QPT_UD)
		bring_to_rts(end.qp, (struct rte_rdma_qp_attr){.qkey = QKEY},
			     attr.qp_type == RTE_RDMA_QPT_UD ? ud : raw);
	return end;
}

struct rte_rdma_ah_attr
path_to(const struct host *host)
{
	struct rte_rdma_ah_attr path = {.grh.sgid_index = RTE_RDMA_GID_INDEX_ANY,
					.ah_flags = RTE_RDMA_AH_GRH,
					.port_num = 1};

	assert_int_equal(rte_rdma_gid_parse(host->ip, &path.grh.dgid), 0);
	return path;
}

static void
connect_to(const struct endpoint *end, const struct endpoint *peer)
{
	uint32_t masks[3] = {RTE_RDMA_QP_PORT | RTE_RDMA_QP_PKEY_INDEX | RTE_RDMA_QP_ACCESS_FLAGS,
			     RTE_RDMA_QP_AV | RTE_RDMA_QP_PATH_MTU | RTE_RDMA_QP_DEST_QPN |
				     RTE_RDMA_QP_RQ_PSN,
			     RTE_RDMA_QP_SQ_PSN};
	struct rte_rdma_qp_init_attr init = RTE_RDMA_INIT(init);

	assert_int_equal(rte_rdma_query_qp(end->qp, NULL, &init), 0);
	if (init.qp_type == RTE_RDMA_QPT_RC) {
		masks[1] |= RTE_RDMA_QP_MAX_DEST_RD_ATOMIC | RTE_RDMA_QP_MIN_RNR_TIMER;
		masks[2] |= RTE_RDMA_QP_TIMEOUT | RTE_RDMA_QP_RETRY_CNT | RTE_RDMA_QP_RNR_RETRY |
			    RTE_RDMA_QP_MAX_QP_RD_ATOMIC;
	}
	bring_to_rts(end->qp,
		     (struct rte_rdma_qp_attr){.qp_access_flags = RTE_RDMA_ACCESS_REMOTE_WRITE,
					       .ah_attr = path_to(peer->host),
					       .path_mtu = RTE_RDMA_MTU_1024,
					       .dest_qp_num = peer->qpn,
					       .min_rnr_timer = 1,
					       .timeout = 19,
					       .retry_cnt = 7,
					       .rnr_retry = 7},
		     masks);
}

void
connect_endpoints(const struct endpoint *a, const struct endpoint *b)
{
	connect_to(a, b);
	connect_to(b, a);
}

struct rte_rdma_wc
next_completion(struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wc;

	STEP_UNTIL(rte_rdma_poll_cq_burst(cq, &wc, 1) == 1);
	return wc;
}

void
post(const struct endpoint *from, struct rte_rdma_send_wr wr)
{
	wr.send_flags |= RTE_RDMA_SEND_SIGNALED;
	assert_int_equal(rte_rdma_post_send_burst(from->qp, &wr, 1), 1);
}

void
post_receive(const struct endpoint *to, uint32_t offset, uint32_t len)
{
	const struct rte_rdma_sge sge = {(uintptr_t)to->host->memory + offset, len,
					 rte_rdma_mr_lkey(to->host->mr)};
	const struct rte_rdma_recv_wr wr = {offset, &sge, 1};

	assert_int_equal(rte_rdma_post_recv_burst(to->qp, &wr, 1), 1);
}

struct rte_rdma_flow *
steer(const struct endpoint *to, const uint8_t *mac, uint16_t vlan_id)
{
	struct rte_rdma_flow_attr attr =
		RTE_RDMA_INIT(attr, .port_num = 1, .vlan_id = vlan_id,
			      .flags = vlan_id != 0 ? RTE_RDMA_FLOW_MATCH_VLAN : 0,
			      .type = mac == NULL ? RTE_RDMA_FLOW_PROMISCUOUS : RTE_RDMA_FLOW_MAC);
	struct rte_rdma_flow *flow;

	if (mac != NULL)
		memcpy(attr.dst_mac, mac, sizeof(attr.dst_mac));
	flow = rte_rdma_create_flow(to->qp, &attr);
	assert_non_null(flow);
	return flow;
}

uint64_t
counter(const struct host *host, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(rte_rdma_xstats_get_by_name(host->dev, name, &value), 0);
	return value;
}

uint16_t
write_frame(uint8_t *bytes, struct frame frame)
{
	uint16_t len = frame.len != 0 ? frame.len : 64, l2_len = frame.vlan_id != 0 ? 18 : 14;
	const rte_be16_t types[] = {RTE_BE16(RTE_ETHER_TYPE_VLAN), rte_cpu_to_be_16(frame.vlan_id),
				    RTE_BE16(RTE_ETHER_TYPE_IPV4)};
	const struct rte_ipv4_hdr ip = {.version_ihl = RTE_IPV4_VHL_DEF,
					.total_length = rte_cpu_to_be_16(len - l2_len),
					.time_to_live = 64,
					.next_proto_id = frame.protocol ?: IPPROTO_TCP,
					.src_addr = RTE_BE32(RTE_IPV4(66, 9, 149, 187)),
					.dst_addr = RTE_BE32(RTE_IPV4(161u, 142, 100, 80))};
	const struct rte_udp_hdr ports = {rte_cpu_to_be_16(2794 + frame.flow), RTE_BE16(1766),
					  rte_cpu_to_be_16(len - l2_len - sizeof(ip))};

	fill_pattern(bytes, len, frame.serial);
	memcpy(bytes, frame.mac != NULL ? frame.mac : OTHER_MAC, RTE_ETHER_ADDR_LEN);
	memcpy(bytes + RTE_ETHER_ADDR_LEN, (uint8_t[]){2, 0, 0, 0, 0, 0x77}, RTE_ETHER_ADDR_LEN);
	memcpy(bytes + 12, frame.vlan_id != 0 ? types : types + 2, l2_len - 12);
	memcpy(bytes + l2_len, &ip, sizeof(ip));
	memcpy(bytes + l2_len + sizeof(ip), &ports, sizeof(ports));
	memcpy(bytes + len - sizeof(frame.serial), &frame.serial, sizeof(frame.serial));
	return len;
}

struct rte_mbuf *
make_frame(struct frame frame)
{
	uint8_t bytes[UINT16_MAX];

	return make_chain(bytes, write_frame(bytes, frame), RTE_MBUF_DEFAULT_DATAROOM);
}

uint32_t
serial_of(const struct rte_mbuf *frame)
{
	uint32_t room, serial;

	memcpy(&serial, rte_pktmbuf_read(frame, frame->pkt_len - sizeof(room), sizeof(room), &room),
	       sizeof(serial));
	return serial;
}

struct rte_mbuf *
make_chain(const uint8_t *bytes, uint32_t len, uint16_t segment)
{
	struct rte_mbuf *head = NULL;
	uint32_t done = 0;

	do {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
		uint16_t part = RTE_MIN(len - done, segment);

		assert_non_null(mbuf);
		memcpy(rte_pktmbuf_append(mbuf, part), bytes + done, part);
		done += part;
		if (head == NULL)
			head = mbuf;
		else
			assert_int_equal(rte_pktmbuf_chain(head, mbuf), 0);
	} while (done < len);
	return head;
}

void
fill_pattern(uint8_t *bytes, size_t len, uint32_t seed)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint32_t)(i + seed) * 2654435761u >> 24;
}

void
expect_bytes(struct rte_mbuf *mbuf, const uint8_t *bytes, uint32_t len)
{
	const char *fault = NULL;

	assert_non_null(mbuf);
	if (rte_mbuf_check(mbuf, 1, &fault) != 0)
		fail_msg("%s", fault);
	assert_int_equal(mbuf->pkt_len, len);
	for (const struct rte_mbuf *part = mbuf; part != NULL; part = part->next) {
		assert_memory_equal(rte_pktmbuf_mtod(part, void *), bytes, part->data_len);
		bytes += part->data_len;
	}
	rte_pktmbuf_free(mbuf);
}

void
inject(struct host *host, uint16_t queue, struct rte_mbuf *frame)
{
	assert_non_null(frame);
	assert_int_equal(rte_ring_enqueue(host->rx[queue], frame), 0);
}

static bool
is_announcement(const struct rte_mbuf *frame)
{
	rte_be16_t type = rte_pktmbuf_mtod(frame, const struct rte_ether_hdr *)->ether_type;
	const uint8_t *mac = rte_pktmbuf_mtod(frame, const uint8_t *);

	return (mac[0] & RTE_ETHER_GROUP_ADDR) &&
	       (type == RTE_BE16(RTE_ETHER_TYPE_ARP) || type == RTE_BE16(RTE_ETHER_TYPE_IPV6));
}

struct rte_mbuf *
next_transmitted(struct host *host)
{
	void *frame = NULL;

	do {
		rte_pktmbuf_free(frame);
		STEP_UNTIL(rte_ring_dequeue(host->tx[0], &frame) == 0);
	} while (is_announcement(frame));
	return frame;
}

void
watch_log(void)
{
	FILE *old = log_file;

	log_file = tmpfile();
	assert_non_null(log_file);
	rte_openlog_stream(log_file);
	if (old != NULL)
		fclose(old);
}

void
expect_logged(const char *words)
{
	char text[4096];

	rewind(log_file);
	text[fread(text, 1, sizeof(text) - 1, log_file)] = '\0';
	watch_log();
	if (strstr(text, words) == NULL)
		fail_msg("\"%s\" is not in the log: %s", words, text);
}
