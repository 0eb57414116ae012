/* SPDX-License-Identifier: BSD-3-Clause */

#include "rig.h"

#include <stdio.h>
#include <rte_ip.h>
#include <rte_mbuf.h>
#include <roce_wire.h>

#define BURST 32
#define POOL_SIZE 1023
#define PATIENCE (2000 * SECOND)
#define RECEIVE_OFFSET 32768

struct rig rig;

static const uint8_t stranger_mac[6] = {2, 0, 0, 0, 0, 9};

static void
open_host(struct test_host *host, unsigned int index, const char *more)
{
	const union rte_rdma_gid stranger = test_gid(STRANGER);
	char args[256];

	snprintf(args, sizeof(args), ",%s", more);
	test_host_open_simulated(host, index, 1500, args, &rig.now);
	test_host_share_memory(host, 2 * RECEIVE_OFFSET);
	assert_int_equal(rte_rdma_set_neighbour(host->dev_id, 1, &stranger, stranger_mac), 0);
	host->cq = test_cq_new(host, 256);
	assert_non_null(host->channel = rte_rdma_cm_open(host->dev_id, NULL));
}

int
rig_open(void **state)
{
	const char *const *more =
		state != NULL && *state != NULL ? *state : (const char *[]){"", ""};

	memset(&rig, 0, sizeof(rig));
	rig.now = SECOND;
	rig.pool = rte_pktmbuf_pool_create("wire", POOL_SIZE, 0, 0,
					   RTE_PKTMBUF_HEADROOM + RIG_MAX_FRAME, SOCKET_ID_ANY);
	assert_non_null(rig.pool);
	open_host(&rig.server, 0, more[0]);
	open_host(&rig.client, 1, more[1]);
	return 0;
}

static void
close_host(struct test_host *host)
{
	if (host->channel != NULL)
		assert_int_equal(rte_rdma_cm_close(host->channel), 0);
	if (host->engine != NULL)
		assert_int_equal(rte_rdma_dev_close(host->dev_id), 0);
	test_host_free(host);
}

int
rig_close(void **state __rte_unused)
{
	close_host(&rig.client);
	close_host(&rig.server);
	assert_int_equal(rte_mempool_in_use_count(rig.pool), 0);
	rte_mempool_free(rig.pool);
	return 0;
}

uint64_t
rig_random(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return *state >> 33;
}

void
rig_deliver(struct test_host *to, const void *frame, size_t length)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rig.pool);

	assert_non_null(mbuf);
	memcpy(rte_pktmbuf_append(mbuf, length), frame, length);
	if (to->engine == NULL || rte_rdma_engine_input(to->engine, &mbuf, 1) != 0)
		rte_pktmbuf_free(mbuf);
}

/* Record a frame if it is a CM message, and decide how often it arrives. */
static unsigned int
fate_of(uint8_t *frame, size_t length)
{
	struct wire_message *entry = &rig.log[rig.nb_logged % RIG_LOG_SIZE];
	struct roce_packet packet;

	/* A peer may give 1 as the number of its own QP, and then connected QPs send there too. */
	if (roce_parse(frame, length, &packet) != ROCE_PACKET || roce_packet_qpn(&packet) != 1 ||
	    (packet.bth->opcode & ROCE_SERVICE_MASK) != ROCE_UD)
		return 1;
	assert_int_equal(packet.payload_len, ROCE_MAD_SIZE);
	memcpy(entry->mad, roce_packet_payload(&packet), ROCE_MAD_SIZE);
	assert_true(roce_cm_decode(entry->mad, &entry->fields));
	entry->time = rig.now;
	rig.nb_logged++;
	rig.seen[entry->fields.kind]++;
	if (rig.lose[entry->fields.kind] != 0) {
		rig.lose[entry->fields.kind]--;
		return 0;
	}
	return rig.random != 0 ? rig_random(&rig.random) % 3 : 1u + rig.duplicate;
}

static unsigned int
transmit(struct test_host *from, struct test_host *to)
{
	struct rte_mbuf *frames[BURST];

	if (from->engine == NULL)
		return 0;
	if (from->channel != NULL)
		rte_rdma_cm_poll(from->channel);

	uint16_t count = rte_rdma_engine_output(from->engine, frames, BURST);

	for (uint16_t i = 0; i < count; i++) {
		uint8_t *frame = rte_pktmbuf_mtod(frames[i], uint8_t *);
		size_t length = frames[i]->data_len;

		if (rig.watch != NULL)
			rig.watch(from, frame, length);
		for (unsigned int copies = fate_of(frame, length); copies > 0 && !rig.cut; copies--)
			rig_deliver(to, frame, length);
	}
	rte_pktmbuf_free_bulk(frames, count);
	return count;
}

unsigned int
rig_step(void)
{
	unsigned int moved = transmit(&rig.client, &rig.server);

	return moved + transmit(&rig.server, &rig.client);
}

static uint64_t
manager_deadline(const struct test_host *host)
{
	return host->channel != NULL ? rte_rdma_cm_deadline(host->channel) : UINT64_MAX;
}

void
rig_settle(void)
{
	/* A frame that a device sends to itself is not seen here, and takes some steps. */
	for (int quiet = 0; quiet < 4; quiet++)
		if (rig_step() != 0 || manager_deadline(&rig.client) <= rig.now ||
		    manager_deadline(&rig.server) <= rig.now)
			quiet = 0;
}

static uint64_t
host_deadline(const struct test_host *host)
{
	if (host->engine == NULL)
		return UINT64_MAX;
	return RTE_MIN(rte_rdma_engine_deadline(host->engine), manager_deadline(host));
}

/* The clock moves only to stated deadlines, so a timer that is not stated is not served. */
static void
go_to_next_deadline(uint64_t limit)
{
	uint64_t next = RTE_MIN(host_deadline(&rig.client), host_deadline(&rig.server));

	next = RTE_MAX(next, rig.now + 1000);
	rig.now = RTE_MIN(next, limit);
	rig_settle();
}

void
rig_advance(uint64_t ns)
{
	uint64_t end = rig.now + ns;

	rig_settle();
	while (rig.now < end)
		go_to_next_deadline(end);
}

void
rig_forge_mad(struct test_host *to, const char *from, const void *mad)
{
	enum {
		IP = 14,
		UDP = IP + 20,
		BTH = UDP + 8,
		DETH = BTH + 12,
		MAD = DETH + 8
	};
	enum {
		ICRC = MAD + ROCE_MAD_SIZE,
		END = ICRC + ROCE_ICRC_LEN
	};
	const union rte_rdma_gid source = test_gid(from), destination = test_gid(to->ipv4);
	uint8_t frame[END] = {[6] = 2, [11] = source.raw[15], [12] = 8};
	const struct roce_icrc_job job = {frame + IP, ICRC - IP, ROCE_NET_IPV4};
	struct rte_ipv4_hdr ip = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(END - IP),
		.time_to_live = 64,
		.next_proto_id = IPPROTO_UDP,
		.src_addr = rte_cpu_to_be_32(roce_load32(&source.raw[12])),
		.dst_addr = rte_cpu_to_be_32(roce_load32(&destination.raw[12])),
	};

	memcpy(frame, to->port_attr.mac, sizeof(to->port_attr.mac));
	if (rig.anonymous)
		memset(frame + sizeof(to->port_attr.mac), 0, sizeof(to->port_attr.mac));
	memcpy(frame + IP, &ip, sizeof(ip));
	ip.hdr_checksum = (uint16_t)~rte_raw_cksum(frame + IP, sizeof(ip));
	memcpy(frame + IP, &ip, sizeof(ip));
	roce_store16(frame + UDP + 2, ROCE_UDP_PORT);
	roce_store16(frame + UDP + 4, END - UDP);
	frame[BTH] = ROCE_UD | ROCE_SEND_ONLY;
	roce_store16(frame + BTH + 2, RTE_RDMA_DEFAULT_PKEY);
	roce_store32(frame + BTH + 4, 1);
	roce_store32(frame + DETH, RTE_RDMA_QP1_QKEY);
	roce_store32(frame + DETH + 4, 1);
	memcpy(frame + MAD, mad, ROCE_MAD_SIZE);
	roce_icrc_store_burst(&job, 1);
	rig_deliver(to, frame, sizeof(frame));
}

void
rig_forge(struct test_host *to, const char *from, const struct roce_cm_message *message)
{
	uint8_t mad[ROCE_MAD_SIZE];

	roce_cm_encode(message, mad);
	rig_forge_mad(to, from, mad);
}

struct roce_cm_message
stranger_request(uint32_t id, uint32_t qpn)
{
	const union rte_rdma_gid source = test_gid(STRANGER),
				 destination = test_gid(rig.server.ipv4);
	struct roce_cm_ip_header header = {.source_port = 40000};
	struct roce_cm_message request = {
		.kind = ROCE_CM_REQ,
		.local_id = id,
		.qpn = qpn,
		.service_id = roce_cm_service_id(RTE_RDMA_CM_PS_TCP, RIG_PORT),
		.pkey = RTE_RDMA_DEFAULT_PKEY,
		.mtu = RTE_RDMA_MTU_1024,
		.local_response_timeout = 20,
		.max_cm_retries = 2,
		.ack_timeout = 14,
	};

	memcpy(request.local_gid, &source, sizeof(source));
	memcpy(request.remote_gid, &destination, sizeof(destination));
	memcpy(header.source, &source, sizeof(source));
	memcpy(header.destination, &destination, sizeof(destination));
	roce_cm_encode_ip_header(&header, request.private_data);
	return request;
}

const struct wire_message *
rig_last(enum roce_cm_kind kind)
{
	rig_settle();
	for (unsigned int age = 1; age <= RTE_MIN(rig.nb_logged, (unsigned int)RIG_LOG_SIZE); age++)
		if (rig.log[(rig.nb_logged - age) % RIG_LOG_SIZE].fields.kind == kind)
			return &rig.log[(rig.nb_logged - age) % RIG_LOG_SIZE];
	fail_msg("no message of kind %#x was sent", kind);
	return rig.log;
}

const struct sockaddr *
address(const char *ip, uint16_t port)
{
	static __thread struct sockaddr_storage ring[8];
	static __thread unsigned int next;
	struct sockaddr_storage *result = &ring[next++ % RTE_DIM(ring)];

	assert_int_equal(rte_rdma_cm_parse_addr(ip, port, result), 0);
	return (const struct sockaddr *)result;
}

uint64_t
counter(const struct test_host *host, const char *name)
{
	struct rte_rdma_xstat xstats[TEST_MAX_XSTATS];

	return test_xstat(xstats, rte_rdma_cm_xstats_get(host->channel, xstats, RTE_DIM(xstats)),
			  name);
}

struct rte_rdma_cm_event
expect_on(struct rte_rdma_cm_channel *channel, enum rte_rdma_cm_event_type type)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);
	uint64_t limit = rig.now + PATIENCE;

	rig_settle();
	for (;;) {
		if (rte_rdma_cm_get_event(channel, &event) == 0) {
			/* It comes whenever it is due, and only some tests care. */
			if (event.type == type || event.type != RTE_RDMA_CM_EVENT_TIMEWAIT_EXIT)
				break;
		} else if (rig.now < limit) {
			go_to_next_deadline(limit);
		} else {
			fail_msg("%s never came", rte_rdma_cm_event_str(type));
		}
	}
	if (event.type != type)
		fail_msg("%s (%s) came instead of %s", rte_rdma_cm_event_str(event.type),
			 rte_rdma_cm_status_str(&event), rte_rdma_cm_event_str(type));
	return event;
}

void
expect_silence(struct test_host *host)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	rig_settle();
	while (rte_rdma_cm_get_event(host->channel, &event) == 0)
		assert_string_equal(rte_rdma_cm_event_str(event.type), "TIMEWAIT_EXIT");
}

struct rte_rdma_wc
expect_completion(struct test_host *host, enum rte_rdma_wc_status status)
{
	uint64_t limit = rig.now + 10 * SECOND;
	struct rte_rdma_wc wc;

	rig_settle();
	while (rte_rdma_poll_cq_burst(host->cq, &wc, 1) == 0) {
		assert_true(rig.now < limit);
		go_to_next_deadline(limit);
	}
	assert_string_equal(rte_rdma_wc_status_str(wc.status), rte_rdma_wc_status_str(status));
	return wc;
}

struct rte_rdma_cm_id *
new_id(struct test_host *host, enum rte_rdma_qp_type type)
{
	const struct rte_rdma_cm_id_attr attr = RTE_RDMA_INIT(
		attr, .qp_type = type,
		.port_space = type == RTE_RDMA_QPT_UD ? RTE_RDMA_CM_PS_UDP : RTE_RDMA_CM_PS_TCP);
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(host->channel, &attr);

	assert_non_null(id);
	return id;
}

struct rte_rdma_qp *
new_qp(struct test_host *host, enum rte_rdma_qp_type type, uint32_t depth)
{
	struct rte_rdma_qp_init_attr attr = RTE_RDMA_INIT(
		attr, .qp_type = type, .flags = RTE_RDMA_QP_SIGNAL_ALL, .send_cq = host->cq,
		.recv_cq = host->cq, .cap = {depth, depth, 1, 1, 0});

	return test_qp_new(host, &attr);
}

struct rte_rdma_cm_id *
listen_on(const char *ip, enum rte_rdma_qp_type type, uint32_t backlog)
{
	struct rte_rdma_cm_id *id = new_id(&rig.server, type);

	assert_int_equal(rte_rdma_cm_bind(id, address(ip, RIG_PORT)), 0);
	assert_int_equal(rte_rdma_cm_listen(id, backlog), 0);
	return id;
}

void
resolve(struct rte_rdma_cm_id *id, const char *ip)
{
	assert_int_equal(rte_rdma_cm_resolve_addr(id, NULL, address(ip, RIG_PORT), 2000), 0);
	assert_ptr_equal(expect(&rig.client, ADDR_RESOLVED).id, id);
	assert_int_equal(rte_rdma_cm_resolve_route(id, 2000), 0);
	assert_ptr_equal(expect(&rig.client, ROUTE_RESOLVED).id, id);
}

void
give_qp(struct test_end *end, enum rte_rdma_qp_type type)
{
	end->qp = new_qp(end->host, type, 64);
	assert_int_equal(rte_rdma_cm_attach_qp(end->id, end->qp), 0);
}

struct test_end
prepare_client(const char *ip, enum rte_rdma_qp_type type)
{
	struct test_end end = {.host = &rig.client, .id = new_id(&rig.client, type)};

	resolve(end.id, ip);
	give_qp(&end, type);
	return end;
}

struct test_end
take_request(enum rte_rdma_qp_type type)
{
	struct test_end end = {.host = &rig.server, .id = expect(&rig.server, CONNECT_REQUEST).id};

	give_qp(&end, type);
	return end;
}

void
connect_pair(struct test_end *client, struct test_end *server)
{
	*client = prepare_client(rig.server.ipv4, RTE_RDMA_QPT_RC);
	assert_int_equal(rte_rdma_cm_connect(client->id, NULL), 0);
	*server = take_request(RTE_RDMA_QPT_RC);
	assert_int_equal(rte_rdma_cm_accept(server->id, NULL), 0);
	assert_ptr_equal(expect(&rig.client, ESTABLISHED).id, client->id);
	assert_ptr_equal(expect(&rig.server, ESTABLISHED).id, server->id);
}

void
destroy_end(struct test_end *end)
{
	assert_int_equal(rte_rdma_destroy_qp(end->qp), 0);
	assert_int_equal(rte_rdma_cm_destroy_id(end->id), 0);
}

void
post_receive(const struct test_end *end)
{
	const struct rte_rdma_sge sge = {(uintptr_t)end->host->memory + RECEIVE_OFFSET, 1024,
					 rte_rdma_mr_lkey(end->host->mr)};

	memset(end->host->memory + RECEIVE_OFFSET, 0, sge.length);
	test_qp_post_recv(end->qp, sge.addr, sge);
}

void
post_text(const struct test_end *end, const char *text)
{
	const struct rte_rdma_sge sge = {(uintptr_t)end->host->memory, strlen(text) + 1,
					 rte_rdma_mr_lkey(end->host->mr)};
	const struct rte_rdma_send_wr wr = {
		.opcode = RTE_RDMA_WR_SEND, .sg_list = &sge, .num_sge = 1};

	memcpy(end->host->memory, text, sge.length);
	test_qp_post(end->qp, &wr);
}

void
assert_carries(const struct test_end *from, const struct test_end *to)
{
	post_receive(to);
	post_text(from, "over the connection");
	expect_completion(to->host, RTE_RDMA_WC_SUCCESS);
	expect_completion(from->host, RTE_RDMA_WC_SUCCESS);
	assert_string_equal((const char *)to->host->memory + RECEIVE_OFFSET, "over the connection");
}

struct rte_rdma_qp_attr
qp_attr_of(const struct test_end *end)
{
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(attr);

	assert_int_equal(rte_rdma_query_qp(end->qp, &attr, NULL), 0);
	return attr;
}
