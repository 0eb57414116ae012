/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Our side of the conversations of librdmacm's example programs, for the tests against Linux.
 *
 *   cm_peer EAL-OPTIONS -- DEVARGS PROTOCOL client|server ADDRESS [MESSAGE-TO-LOSE]
 *
 * It prints "ready" and "done", and then responds to repeated messages until it is ended.
 */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_rdma_cm.h>
#include <roce_mad.h>
#include <roce_wire.h>

#define MUST(condition)                                                                       \
	do {                                                                                  \
		if (!(condition))                                                             \
			rte_exit(EXIT_FAILURE, "line %d: %s failed\n", __LINE__, #condition); \
	} while (0)

#define MS UINT64_C(1000000)
#define COUNT 10	 /* Of pings or messages; the programs' default. */
#define MESSAGE_SIZE 100 /* Likewise. */
#define PING_SIZE 5000
#define NO_ETHER_TYPE 0x88b5

/* How rping names a buffer, big-endian. */
struct advert {
	uint64_t address;
	uint32_t rkey;
	uint32_t size;
};

static struct {
	uint8_t inbox[ROCE_GRH_LEN + MESSAGE_SIZE];
	uint8_t outbox[MESSAGE_SIZE];
	char source[PING_SIZE];
	char sink[PING_SIZE];
} memory;

static int dev;
static bool is_client;
static struct sockaddr_storage address;
static struct rte_rdma_engine *engine;
static struct rte_rdma_cm_channel *channel;
static struct rte_rdma_cm_id *id;
static struct rte_rdma_pd *pd;
static struct rte_rdma_mr *mr;
static struct rte_rdma_cq *send_cq, *recv_cq;
static struct rte_rdma_qp *qp;
static unsigned int kind_to_lose;
static volatile sig_atomic_t stopped;

/* A frame is lost by giving it a type that nobody takes. */
static uint16_t
lose_outgoing(uint16_t port __rte_unused, uint16_t queue __rte_unused, struct rte_mbuf **frames,
	      uint16_t n, void *arg __rte_unused)
{
	for (uint16_t i = 0; i < n && kind_to_lose != 0; i++) {
		uint8_t *frame = rte_pktmbuf_mtod(frames[i], uint8_t *);
		struct roce_cm_message message;
		struct roce_packet packet;

		if (roce_parse(frame, frames[i]->data_len, &packet) == ROCE_PACKET &&
		    roce_packet_qpn(&packet) == 1 &&
		    roce_cm_decode(roce_packet_payload(&packet), &message) &&
		    message.kind == kind_to_lose) {
			roce_store16(frame + 2 * RTE_ETHER_ADDR_LEN, NO_ETHER_TYPE);
			kind_to_lose = 0;
			puts("lost one");
		}
	}
	return n;
}

static uint16_t
lose_incoming(uint16_t port, uint16_t queue, struct rte_mbuf **frames, uint16_t n,
	      uint16_t room __rte_unused, void *mac)
{
	for (uint16_t i = 0; i < n; i++)
		if (memcmp(rte_pktmbuf_mtod(frames[i], void *), mac, RTE_ETHER_ADDR_LEN) == 0)
			lose_outgoing(port, queue, &frames[i], 1, NULL);
	return n;
}

static void
arrange_loss(const char *name)
{
	static const char *const kinds[] = {"REQ",  "MRA",  "REJ",	"REP",	   "RTU",
					    "DREQ", "DREP", "SIDR_REQ", "SIDR_REP"};
	static struct rte_rdma_port_attr port = RTE_RDMA_INIT(port);

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++)
		if (strcmp(name, kinds[i]) == 0)
			kind_to_lose = ROCE_CM_REQ + i;
	MUST(kind_to_lose != 0 && rte_rdma_query_port(dev, 1, &port) == 0);
	MUST(rte_eth_add_tx_callback(port.ethdev_port, 0, lose_outgoing, NULL));
	MUST(rte_eth_add_rx_callback(port.ethdev_port, 0, lose_incoming, port.mac));
}

static void
make_progress(void)
{
	rte_rdma_cm_poll(channel);
	if (rte_rdma_engine_poll(engine) == 0)
		rte_delay_us_sleep(2000);
}

static void
idle_for(uint64_t ns)
{
	for (uint64_t end = rte_rdma_dev_time_ns(dev) + ns; rte_rdma_dev_time_ns(dev) < end;)
		make_progress();
}

static struct rte_rdma_cm_event
next_event(void)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	while (rte_rdma_cm_get_event(channel, &event) != 0) {
		MUST(!stopped);
		make_progress();
	}
	printf("%s: %s\n", rte_rdma_cm_event_str(event.type), rte_rdma_cm_status_str(&event));
	return event;
}

static struct rte_rdma_cm_event
await(enum rte_rdma_cm_event_type type)
{
	struct rte_rdma_cm_event event = next_event();

	MUST(event.type == type && event.status == 0);
	return event;
}

static struct rte_rdma_wc
complete(struct rte_rdma_cq *cq)
{
	struct rte_rdma_wc wc;

	while (rte_rdma_poll_cq_burst(cq, &wc, 1) == 0) {
		MUST(!stopped);
		make_progress();
	}
	if (wc.status != RTE_RDMA_WC_SUCCESS)
		rte_exit(EXIT_FAILURE, "completion: %s\n", rte_rdma_wc_status_str(wc.status));
	return wc;
}

static void
attach_qp(enum rte_rdma_qp_type type)
{
	struct rte_rdma_qp_init_attr attr = RTE_RDMA_INIT(
		attr, .qp_type = type, .flags = RTE_RDMA_QP_SIGNAL_ALL, .send_cq = send_cq,
		.recv_cq = recv_cq, .cap = {4, 2 * COUNT, 1, 1, 0});
	const struct rte_rdma_sge sge = {(uintptr_t)memory.inbox, sizeof(memory.inbox),
					 rte_rdma_mr_lkey(mr)};
	const struct rte_rdma_recv_wr wr = {.sg_list = &sge, .num_sge = 1};

	MUST(qp = rte_rdma_create_qp(pd, &attr));
	MUST(rte_rdma_cm_attach_qp(id, qp) == 0);
	for (int i = 0; i < 2 * COUNT; i++)
		MUST(rte_rdma_post_recv_burst(qp, &wr, 1) == 1);
}

static void
create_id(enum rte_rdma_qp_type type)
{
	const struct rte_rdma_cm_id_attr attr =
		RTE_RDMA_INIT(attr, .port_space = type == RTE_RDMA_QPT_UD ? RTE_RDMA_CM_PS_UDP :
									    RTE_RDMA_CM_PS_TCP);

	MUST(id = rte_rdma_cm_create_id(channel, &attr));
}

static void
resolve(enum rte_rdma_qp_type type)
{
	create_id(type);
	MUST(rte_rdma_cm_resolve_addr(id, NULL, (struct sockaddr *)&address, 0) == 0);
	await(RTE_RDMA_CM_EVENT_ADDR_RESOLVED);
	attach_qp(type);
}

static struct rte_rdma_cm_event
try_to_connect(enum rte_rdma_qp_type type)
{
	resolve(type);
	MUST(rte_rdma_cm_resolve_route(id, 0) == 0);
	await(RTE_RDMA_CM_EVENT_ROUTE_RESOLVED);
	MUST(rte_rdma_cm_connect(id, NULL) == 0);
	return next_event();
}

static struct rte_rdma_cm_event
call(enum rte_rdma_qp_type type)
{
	struct rte_rdma_cm_event event = try_to_connect(type);

	MUST(event.type == RTE_RDMA_CM_EVENT_ESTABLISHED);
	return event;
}

static void
take_request(enum rte_rdma_qp_type type)
{
	create_id(type);
	MUST(rte_rdma_cm_bind(id, (struct sockaddr *)&address) == 0);
	MUST(rte_rdma_cm_listen(id, 0) == 0);
	puts("ready");
	id = await(RTE_RDMA_CM_EVENT_CONNECT_REQUEST).id;
	attach_qp(type);
}

/* An MRA is sent only to a repeated request, so to lose one the response has to wait. */
static void
connect_rc(void)
{
	if (is_client) {
		call(RTE_RDMA_QPT_RC);
		return;
	}
	take_request(RTE_RDMA_QPT_RC);
	if (kind_to_lose == ROCE_CM_MRA) {
		while (kind_to_lose != 0 && !stopped)
			make_progress();
		idle_for(8000 * MS);
	}
	MUST(rte_rdma_cm_accept(id, NULL) == 0);
	await(RTE_RDMA_CM_EVENT_ESTABLISHED);
}

static void
transfer(struct rte_rdma_send_wr wr, const void *data, uint32_t length)
{
	const struct rte_rdma_sge sge = {(uintptr_t)data, length, rte_rdma_mr_lkey(mr)};

	wr.sg_list = &sge;
	wr.num_sge = 1;
	MUST(rte_rdma_post_send_burst(qp, &wr, 1) == 1);
	complete(send_cq);
}

static void
send_message(uint32_t length)
{
	transfer((struct rte_rdma_send_wr){.opcode = RTE_RDMA_WR_SEND}, memory.outbox, length);
}

static void
advertise(const char *buffer)
{
	const struct advert advert = {rte_cpu_to_be_64((uintptr_t)buffer),
				      rte_cpu_to_be_32(rte_rdma_mr_rkey(mr)),
				      rte_cpu_to_be_32(PING_SIZE)};

	memcpy(memory.outbox, &advert, sizeof(advert));
	send_message(sizeof(advert));
	MUST(complete(recv_cq).byte_len == sizeof(advert));
}

static void
serve_advert(enum rte_rdma_wr_opcode opcode)
{
	struct advert advert;

	MUST(complete(recv_cq).byte_len == sizeof(advert));
	memcpy(&advert, memory.inbox, sizeof(advert));
	MUST(rte_be_to_cpu_32(advert.size) == PING_SIZE);
	transfer((struct rte_rdma_send_wr){.opcode = opcode,
					   .remote = {.addr = rte_be_to_cpu_64(advert.address),
						      .rkey = rte_be_to_cpu_32(advert.rkey)}},
		 memory.sink, PING_SIZE);

	/* Not awaited: after the last one the client may disconnect before it acknowledges. */
	const struct rte_rdma_sge sge = {(uintptr_t)memory.outbox, sizeof(advert),
					 rte_rdma_mr_lkey(mr)};
	const struct rte_rdma_send_wr go_ahead = {
		.opcode = RTE_RDMA_WR_SEND, .sg_list = &sge, .num_sge = 1};

	MUST(rte_rdma_post_send_burst(qp, &go_ahead, 1) == 1);
}

/* The server reads the client's text and writes it back, and the client compares. */
static void
rping(void)
{
	connect_rc();
	for (int ping = 0; ping < COUNT; ping++) {
		if (is_client) {
			for (int i = 0; i < PING_SIZE - 1; i++)
				memory.source[i] = (char)('A' + (ping + i) % 58);
			advertise(memory.source);
			advertise(memory.sink);
			MUST(memcmp(memory.source, memory.sink, PING_SIZE) == 0);
		} else {
			serve_advert(RTE_RDMA_WR_RDMA_READ);
			complete(send_cq);
			serve_advert(RTE_RDMA_WR_RDMA_WRITE);
			if (ping < COUNT - 1)
				complete(send_cq);
		}
	}
	if (is_client)
		MUST(rte_rdma_cm_disconnect(id) == 0);
	await(RTE_RDMA_CM_EVENT_DISCONNECTED);
}

static struct rte_rdma_wc
receive_all(uint32_t length)
{
	struct rte_rdma_wc wc = {0};

	for (int i = 0; i < COUNT; i++)
		MUST((wc = complete(recv_cq)).byte_len == length);
	return wc;
}

/* The server sends, the client responds, and the server disconnects. */
static void
ucmatose(void)
{
	connect_rc();
	if (is_client)
		receive_all(MESSAGE_SIZE);
	for (int i = 0; i < COUNT; i++)
		send_message(MESSAGE_SIZE);
	if (!is_client) {
		receive_all(MESSAGE_SIZE);
		MUST(rte_rdma_cm_disconnect(id) == 0);
	}
	await(RTE_RDMA_CM_EVENT_DISCONNECTED);
}

static void
send_datagrams(struct rte_rdma_ah *ah, uint32_t qpn, uint32_t qkey)
{
	const struct rte_rdma_send_wr wr = {
		.opcode = RTE_RDMA_WR_SEND_WITH_IMM,
		.imm_data = rte_cpu_to_be_32(rte_rdma_qp_num(qp)),
		.ud = {.ah = ah, .qpn = qpn, .qkey = qkey},
	};

	MUST(ah != NULL);
	for (int i = 0; i < COUNT; i++)
		transfer(wr, memory.outbox, MESSAGE_SIZE);
}

/* The client looks up the server's QP and sends; the server responds to the immediate data. */
static void
udaddy(void)
{
	if (is_client) {
		struct rte_rdma_cm_event found = call(RTE_RDMA_QPT_UD);

		send_datagrams(rte_rdma_create_ah(pd, &found.ah_attr), found.qp_num, found.qkey);
		receive_all(sizeof(memory.inbox));
		return;
	}
	take_request(RTE_RDMA_QPT_UD);
	MUST(rte_rdma_cm_accept(id, NULL) == 0);

	struct rte_rdma_wc wc = receive_all(sizeof(memory.inbox));

	send_datagrams(rte_rdma_create_ah_from_wc(pd, &wc, (void *)memory.inbox, 1),
		       rte_be_to_cpu_32(wc.imm_data), RTE_RDMA_CM_UDP_QKEY);
}

/* The client sends to a group, and the server receives. */
static void
mckey(void)
{
	resolve(RTE_RDMA_QPT_UD);
	MUST(rte_rdma_cm_join_multicast(id, (struct sockaddr *)&address,
					is_client ? RTE_RDMA_CM_JOIN_SEND_ONLY : 0, NULL) == 0);

	struct rte_rdma_cm_event group = await(RTE_RDMA_CM_EVENT_MULTICAST_JOIN);

	puts("ready");
	if (is_client)
		send_datagrams(rte_rdma_create_ah(pd, &group.ah_attr), group.qp_num, group.qkey);
	else
		receive_all(sizeof(memory.inbox));
	MUST(rte_rdma_cm_leave_multicast(id, (struct sockaddr *)&address) == 0);
}

/* The client calls a port where nobody listens, and the server does not listen. */
static void
refusal(void)
{
	puts("ready");
	if (is_client)
		MUST(try_to_connect(RTE_RDMA_QPT_RC).status == RTE_RDMA_CM_REJECT_NO_LISTENER);
}

static void
open_device(const char *devargs)
{
	struct rte_rdma_cq_attr cq = RTE_RDMA_INIT(cq, .cqe = 64);

	MUST((dev = rte_rdma_dev_create(devargs)) >= 0 && rte_rdma_dev_start(dev) == 0);
	engine = rte_rdma_engine_get(dev, 0);
	MUST(channel = rte_rdma_cm_open(dev, NULL));
	MUST(pd = rte_rdma_alloc_pd(dev));
	MUST(send_cq = rte_rdma_create_cq(dev, &cq));
	MUST(recv_cq = rte_rdma_create_cq(dev, &cq));
	MUST(mr = rte_rdma_reg_mr(pd, &memory, sizeof(memory),
				  RTE_RDMA_ACCESS_LOCAL_WRITE | RTE_RDMA_ACCESS_REMOTE_WRITE |
					  RTE_RDMA_ACCESS_REMOTE_READ));
}

static void
stop(int signal_number __rte_unused)
{
	stopped = 1;
}

int
main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		uint16_t port;
	} protocols[] = {
		{"rping", rping, 7174}, {"ucmatose", ucmatose, 7471}, {"udaddy", udaddy, 7174},
		{"mckey", mckey, 0},	{"refusal", refusal, 1},
	};
	int used = rte_eal_init(argc, argv);
	size_t chosen = 0;

	MUST(used >= 0 && argc - used >= 5);
	argv += used;
	setlinebuf(stdout);
	signal(SIGTERM, stop);
	while (strcmp(protocols[chosen].name, argv[2]) != 0)
		MUST(++chosen < RTE_DIM(protocols));
	is_client = strcmp(argv[3], "client") == 0;
	MUST(rte_rdma_cm_parse_addr(argv[4], protocols[chosen].port, &address) == 0);
	open_device(argv[1]);
	if (argv[5] != NULL)
		arrange_loss(argv[5]);
	protocols[chosen].run();
	puts("done");
	while (!stopped)
		make_progress();
	MUST(rte_rdma_cm_close(channel) == 0 && rte_rdma_dev_close(dev) == 0);
	return rte_eal_cleanup();
}
