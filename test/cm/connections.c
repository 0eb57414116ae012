/* SPDX-License-Identifier: BSD-3-Clause */

/* Connections, look-ups and groups on a wire that loses nothing. */

#include <netinet/in.h>
#include <roce_wire.h>

#include "cm_tests.h"

static void
connects_over(const char *ip)
{
	struct rte_rdma_cm_id *listener = listen_on("::", RC, 0);
	struct test_end client = prepare_client(ip, RC), server = {.host = &rig.server};
	struct rte_rdma_cm_id_info ours = RTE_RDMA_INIT(ours), theirs = RTE_RDMA_INIT(theirs);

	rte_rdma_cm_set_context(listener, &rig);
	assert_ptr_equal(rte_rdma_cm_get_context(listener), &rig);
	assert_ok(rte_rdma_cm_connect(client.id, NULL));

	struct rte_rdma_cm_event request = expect(&rig.server, CONNECT_REQUEST);

	assert_ptr_equal(request.listen_id, listener);
	assert_ptr_equal(request.context, &rig);
	assert_int_equal(request.qp_num, rte_rdma_qp_num(client.qp));
	server.id = request.id;
	give_qp(&server, RC);
	assert_ok(rte_rdma_cm_accept(server.id, NULL));
	assert_int_equal(expect(&rig.client, ESTABLISHED).qp_num, rte_rdma_qp_num(server.qp));
	expect(&rig.server, ESTABLISHED);
	assert_ok(rte_rdma_cm_query_id(client.id, &ours));
	assert_ok(rte_rdma_cm_query_id(server.id, &theirs));
	assert_memory_equal(&ours.peer, address(ip, RIG_PORT), sizeof(ours.peer));
	assert_memory_equal(&ours.peer, &theirs.local, sizeof(ours.peer));
	assert_memory_equal(&ours.local, &theirs.peer, sizeof(ours.peer));
	assert_carries(&client, &server);
	assert_carries(&server, &client);

	post_receive(&client);
	post_receive(&server);
	assert_ok(rte_rdma_cm_disconnect(client.id));
	expect_completion(&rig.client, RTE_RDMA_WC_WR_FLUSH_ERR);
	assert_ok(expect(&rig.server, DISCONNECTED).status);
	assert_ok(expect(&rig.client, DISCONNECTED).status);
	assert_ok(rte_rdma_cm_disconnect(server.id));
	expect_completion(&rig.server, RTE_RDMA_WC_WR_FLUSH_ERR);
	assert_int_equal(rig.nb_logged, 5);

	uint64_t ended = rig.now;

	expect(&rig.client, TIMEWAIT_EXIT);
	expect(&rig.server, TIMEWAIT_EXIT);
	assert_in_range(rig.now - ended, 500 * MS, 600 * MS);
}

static void
connects_over_ipv4(void **state __rte_unused)
{
	connects_over(rig.server.ipv4);
}

static void
connects_over_ipv6(void **state __rte_unused)
{
	connects_over(rig.server.ipv6);
}

static void
settles_on_the_smaller_mtu(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);
	assert_int_equal(qp_attr_of(&client).path_mtu, RTE_RDMA_MTU_1024);
	assert_int_equal(qp_attr_of(&server).path_mtu, RTE_RDMA_MTU_1024);
	assert_carries(&client, &server);
}

static void
connects_to_itself(void **state __rte_unused)
{
	const char *const own[] = {rig.client.ipv4, rig.client.ipv6, "127.0.0.1", "::1"};

	for (size_t i = 0; i < RTE_DIM(own); i++) {
		struct rte_rdma_cm_id *listener = new_id(&rig.client, RC);

		assert_ok(rte_rdma_cm_bind(listener, address(own[i], RIG_PORT)));
		assert_ok(rte_rdma_cm_listen(listener, 0));

		struct test_end one = prepare_client(own[i], RC), other = {.host = &rig.client};

		assert_ok(rte_rdma_cm_connect(one.id, NULL));
		other.id = expect(&rig.client, CONNECT_REQUEST).id;
		give_qp(&other, RC);
		assert_ok(rte_rdma_cm_accept(other.id, NULL));
		expect(&rig.client, ESTABLISHED);
		expect(&rig.client, ESTABLISHED);
		assert_carries(&one, &other);
	}
	assert_int_equal(rig.nb_logged, 0);
}

static void
connects_uc(void **state __rte_unused)
{
	listen_on("0.0.0.0", UC, 0);

	struct test_end client = prepare_client(rig.server.ipv4, UC);

	assert_ok(rte_rdma_cm_connect(client.id, NULL));

	struct test_end server = take_request(UC);

	assert_ok(rte_rdma_cm_accept(server.id, NULL));
	expect(&rig.client, ESTABLISHED);
	assert_carries(&client, &server);

	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));
	assert_int_equal(expect(&rig.client, REJECTED).status,
			 RTE_RDMA_CM_REJECT_INVALID_TRANSPORT);
}

static const uint8_t *
pattern(void)
{
	static uint8_t bytes[RTE_RDMA_CM_MAX_PRIVATE_DATA];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i + 1);
	return bytes;
}

/* One byte more than `length` is refused, and `length` is sent. */
static void
send_longest(int (*call)(struct rte_rdma_cm_id *, const struct rte_rdma_cm_conn_param *),
	     struct rte_rdma_cm_id *id, uint16_t length)
{
	struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .private_data = pattern(), .private_data_len = length + 1);

	assert_int_equal(call(id, &param), -EINVAL);
	param.private_data_len = length;
	assert_ok(call(id, &param));
}

static struct rte_rdma_cm_event
assert_private_data(struct rte_rdma_cm_event event, uint16_t length)
{
	assert_int_equal(event.private_data_len, length);
	assert_memory_equal(event.private_data, pattern(), length);
	return event;
}

static void
private_data_fills_each_message(void **state __rte_unused)
{
	struct test_end server = {.host = &rig.server};

	listen_on("0.0.0.0", RC, 0);
	send_longest(rte_rdma_cm_connect, prepare_client(rig.server.ipv4, RC).id, 56);
	server.id = assert_private_data(expect(&rig.server, CONNECT_REQUEST), 56).id;
	give_qp(&server, RC);
	send_longest(rte_rdma_cm_accept, server.id, 196);
	assert_private_data(expect(&rig.client, ESTABLISHED), 196);
	expect(&rig.server, ESTABLISHED);

	struct test_end refused = prepare_client(rig.server.ipv4, RC);

	assert_ok(rte_rdma_cm_connect(refused.id, NULL));
	server.id = expect(&rig.server, CONNECT_REQUEST).id;
	assert_int_equal(rte_rdma_cm_reject(server.id, pattern(), 149), -EINVAL);
	assert_ok(rte_rdma_cm_reject(server.id, pattern(), 148));
	assert_int_equal(assert_private_data(expect(&rig.client, REJECTED), 148).status,
			 RTE_RDMA_CM_REJECT_CONSUMER);
	assert_int_equal(qp_attr_of(&refused).qp_state, RTE_RDMA_QPS_ERR);
	assert_int_equal(rte_rdma_cm_accept(server.id, NULL), -EINVAL);
}

static int reads_under_way, most_reads_under_way;

static void
count_reads(const struct test_host *from __rte_unused, const uint8_t *frame, size_t length)
{
	struct roce_packet packet;

	if (roce_parse((uint8_t *)(uintptr_t)frame, length, &packet) != ROCE_PACKET)
		return;
	reads_under_way += packet.op.kind == ROCE_KIND_READ;
	reads_under_way -= packet.op.kind == ROCE_KIND_READ_RESPONSE;
	most_reads_under_way = RTE_MAX(most_reads_under_way, reads_under_way);
}

static void
reads_keep_to_the_granted_depth(void **state __rte_unused)
{
	struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .initiator_depth = 16, .responder_resources = 2);
	struct test_end server = {.host = &rig.server};

	listen_on("0.0.0.0", RC, 0);

	struct test_end client = prepare_client(rig.server.ipv4, RC);

	assert_ok(rte_rdma_cm_connect(client.id, &param));

	struct rte_rdma_cm_event event = expect(&rig.server, CONNECT_REQUEST);

	assert_int_equal(event.responder_resources, 16);
	assert_int_equal(event.initiator_depth, 2);
	server.id = event.id;
	give_qp(&server, RC);
	param.responder_resources = 4;
	assert_ok(rte_rdma_cm_accept(server.id, &param));
	event = expect(&rig.client, ESTABLISHED);
	assert_int_equal(event.initiator_depth, 4);
	assert_int_equal(event.responder_resources, 2);
	assert_int_equal(qp_attr_of(&server).max_rd_atomic, 2);
	assert_int_equal(qp_attr_of(&server).max_dest_rd_atomic, 4);

	memcpy(rig.server.memory, pattern(), 256);
	rig.watch = count_reads;
	for (size_t i = 0; i < 32; i++) {
		const struct rte_rdma_sge sge = {(uintptr_t)&rig.client.memory[8 * i], 8,
						 rte_rdma_mr_lkey(rig.client.mr)};
		const struct rte_rdma_send_wr wr = {
			.opcode = RTE_RDMA_WR_RDMA_READ,
			.sg_list = &sge,
			.num_sge = 1,
			.remote = {.addr = (uintptr_t)&rig.server.memory[8 * i],
				   .rkey = rte_rdma_mr_rkey(rig.server.mr)},
		};

		assert_int_equal(rte_rdma_post_send_burst(client.qp, &wr, 1), 1);
	}
	for (int i = 0; i < 32; i++)
		expect_completion(&rig.client, RTE_RDMA_WC_SUCCESS);
	assert_memory_equal(rig.client.memory, pattern(), 256);
	assert_int_equal(most_reads_under_way, 4);
}

static void
options_reach_both_qps(void **state __rte_unused)
{
	const struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .retry_count = 3, .rnr_retry_count = 5);
	struct test_end client = {.host = &rig.client, .id = new_id(&rig.client, RC)};

	listen_on("0.0.0.0", RC, 0);
	assert_int_equal(rte_rdma_cm_set_option(client.id, RTE_RDMA_CM_OPT_TOS, 256), -EINVAL);
	assert_int_equal(rte_rdma_cm_set_option(client.id, 77, 0), -EINVAL);
	assert_ok(rte_rdma_cm_set_option(client.id, RTE_RDMA_CM_OPT_TOS, 104));
	assert_ok(rte_rdma_cm_set_option(client.id, RTE_RDMA_CM_OPT_ACK_TIMEOUT, 12));
	resolve(client.id, rig.server.ipv4);
	give_qp(&client, RC);
	assert_ok(rte_rdma_cm_connect(client.id, &param));

	struct test_end server = take_request(RC);

	assert_ok(rte_rdma_cm_accept(server.id, NULL));
	expect(&rig.client, ESTABLISHED);

	const struct rte_rdma_qp_attr attrs[] = {qp_attr_of(&client), qp_attr_of(&server)};

	for (size_t i = 0; i < RTE_DIM(attrs); i++) {
		assert_int_equal(attrs[i].ah_attr.grh.traffic_class, 104);
		assert_int_equal(attrs[i].timeout, 12);
		assert_int_equal(attrs[i].retry_cnt, 3);
		assert_int_equal(attrs[i].path_mtu, RTE_RDMA_MTU_1024);
	}
	assert_int_equal(attrs[0].rnr_retry, 7);
	assert_int_equal(attrs[1].rnr_retry, 5);
	assert_int_equal(attrs[0].min_rnr_timer, 0);
	assert_int_equal(attrs[1].min_rnr_timer, 12);
}

static void
move_by_hand(const struct test_end *end, enum rte_rdma_qp_state from, enum rte_rdma_qp_state to)
{
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(attr);
	uint32_t mask;

	for (attr.qp_state = from; attr.qp_state <= to; attr.qp_state++) {
		assert_ok(rte_rdma_cm_init_qp_attr(end->id, &attr, &mask));
		assert_ok(rte_rdma_modify_qp(end->qp, &attr, mask));
	}
}

/* The server's QP stays in RTR, where the first packet raises COMM_EST. */
static void
users_move_their_own_qps(void **state __rte_unused)
{
	struct test_end client = {.host = &rig.client,
				  .id = new_id(&rig.client, RC),
				  .qp = new_qp(&rig.client, RC, 4)};
	struct test_end server = {.host = &rig.server, .qp = new_qp(&rig.server, RC, 4)};
	struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .qp_num = rte_rdma_qp_num(client.qp));
	struct rte_rdma_qp_attr early = RTE_RDMA_INIT(early, .qp_state = RTE_RDMA_QPS_RTR);
	uint32_t mask;

	listen_on("0.0.0.0", RC, 0);
	resolve(client.id, rig.server.ipv4);
	assert_int_equal(rte_rdma_cm_init_qp_attr(client.id, &early, &mask), -EINVAL);
	assert_ok(rte_rdma_cm_connect(client.id, &param));
	server.id = expect(&rig.server, CONNECT_REQUEST).id;
	move_by_hand(&server, RTE_RDMA_QPS_INIT, RTE_RDMA_QPS_RTR);
	param.qp_num = rte_rdma_qp_num(server.qp);
	assert_ok(rte_rdma_cm_accept(server.id, &param));
	expect(&rig.client, CONNECT_RESPONSE);

	/* A slow client asks for patience, and is not given up on. */
	rig_advance(100 * SECOND);
	assert_int_equal(rig_last(ROCE_CM_MRA)->fields.subject, ROCE_CM_ABOUT_REP);
	move_by_hand(&client, RTE_RDMA_QPS_INIT, RTE_RDMA_QPS_RTS);
	rig.lose[ROCE_CM_RTU] = 1;
	assert_ok(rte_rdma_cm_establish(client.id));
	expect_silence(&rig.server);

	uint64_t before = rig.now;

	assert_carries(&client, &server);
	expect(&rig.server, ESTABLISHED);
	assert_in_range(rig.now - before, 0, MS);
	assert_int_equal(rig.seen[ROCE_CM_RTU], 1);
	expect_silence(&rig.client);
	move_by_hand(&server, RTE_RDMA_QPS_RTS, RTE_RDMA_QPS_RTS);
	assert_carries(&server, &client);
}

static void
nobody_listens(void **state __rte_unused)
{
	struct rte_rdma_cm_id *elsewhere = new_id(&rig.server, RC);

	assert_ok(rte_rdma_cm_bind(elsewhere, address("0.0.0.0", RIG_PORT + 1)));
	assert_ok(rte_rdma_cm_listen(elsewhere, 0));
	for (int has_manager = 1; has_manager >= 0; has_manager--) {
		assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));

		struct rte_rdma_cm_event event = expect(&rig.client, REJECTED);

		assert_int_equal(event.status, 8);
		assert_string_equal(rte_rdma_cm_status_str(&event), "nobody listens on that port");
		assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv6, UD).id, NULL));
		event = expect(&rig.client, UNREACHABLE);
		assert_int_equal(event.status, ROCE_SIDR_UNSUPPORTED);
		assert_string_equal(rte_rdma_cm_status_str(&event), "nobody listens on that port");
		if (has_manager)
			assert_ok(rte_rdma_cm_close(rig.server.channel));
		rig.server.channel = NULL;
	}
}

static void
connect_can_wait_for_a_listener(void **state __rte_unused)
{
	for (int listener_comes = 0; listener_comes <= 1; listener_comes++) {
		struct test_end client = prepare_client(rig.server.ipv4, RC);
		uint64_t start = rig.now;

		assert_ok(rte_rdma_cm_set_option(client.id, RTE_RDMA_CM_OPT_LISTENER_WAIT, 200));
		assert_ok(rte_rdma_cm_connect(client.id, NULL));
		rig_advance(190 * MS);
		expect_silence(&rig.client);
		if (listener_comes) {
			listen_on("0.0.0.0", RC, 0);
			assert_ok(rte_rdma_cm_accept(take_request(RC).id, NULL));
			expect(&rig.client, ESTABLISHED);
		} else {
			assert_int_equal(expect(&rig.client, REJECTED).status, 8);
		}
		assert_in_range(rig.now - start, (listener_comes ? 190 : 200) * MS, 205 * MS);
	}
}

static void
a_crowd_gets_through_a_small_backlog(void **state __rte_unused)
{
	enum {
		CROWD = 64
	};
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);
	struct rte_rdma_cm_channel *channel = rig.server.channel;
	struct test_end clients[CROWD];
	unsigned int accepted = 0;

	listen_on("0.0.0.0", RC, 2);
	for (int i = 0; i < CROWD; i++)
		clients[i] = prepare_client(rig.server.ipv4, RC);
	for (int i = 0; i < CROWD; i++)
		assert_ok(rte_rdma_cm_connect(clients[i].id, NULL));
	rig_advance(300 * MS);
	assert_int_equal(rte_rdma_cm_poll(channel), 2);
	expect_silence(&rig.client);

	/* From here on the server polls for itself. One repeat is enough for all. */
	rig.server.channel = NULL;
	for (uint64_t end = rig.now + 500 * MS; rig.now < end; rig_advance(MS)) {
		while (rte_rdma_cm_get_event(channel, &event) == 0) {
			if (event.type != RTE_RDMA_CM_EVENT_CONNECT_REQUEST)
				continue;
			give_qp(&(struct test_end){.host = &rig.server, .id = event.id}, RC);
			assert_ok(rte_rdma_cm_accept(event.id, NULL));
			accepted++;
		}
	}
	rig.server.channel = channel;
	assert_int_equal(accepted, CROWD);
	for (int i = 0; i < CROWD; i++)
		expect(&rig.client, ESTABLISHED);
}

/* @return A server's id that has a port of our choosing, to which a client has sent its request. */
static struct rte_rdma_cm_id *
request_before_the_listen(uint64_t ns_after_bind)
{
	struct test_end client = {.host = &rig.client, .id = new_id(&rig.client, RC)};
	struct rte_rdma_cm_id *server = new_id(&rig.server, RC);
	struct rte_rdma_cm_id_info info = RTE_RDMA_INIT(info);
	uint16_t port;

	assert_ok(rte_rdma_cm_bind(server, address("0.0.0.0", 0)));
	assert_ok(rte_rdma_cm_query_id(server, &info));
	port = ntohs(((const struct sockaddr_in *)&info.local)->sin_port);
	rig_advance(ns_after_bind);
	assert_ok(rte_rdma_cm_resolve_addr(client.id, NULL, address(rig.server.ipv4, port), 0));
	expect(&rig.client, ADDR_RESOLVED);
	assert_ok(rte_rdma_cm_resolve_route(client.id, 0));
	expect(&rig.client, ROUTE_RESOLVED);
	give_qp(&client, RC);
	assert_ok(rte_rdma_cm_connect(client.id, NULL));
	rig_settle();
	return server;
}

static void
a_server_may_name_its_port_just_before_it_listens(void **state __rte_unused)
{
	struct rte_rdma_cm_id *server = request_before_the_listen(0);
	uint64_t start = rig.now;

	assert_int_equal(rte_rdma_cm_poll(rig.client.channel), 0);
	assert_ok(rte_rdma_cm_listen(server, 0));
	assert_ok(rte_rdma_cm_accept(take_request(RC).id, NULL));
	expect(&rig.client, ESTABLISHED);
	assert_ok(rte_rdma_cm_destroy_id(request_before_the_listen(0)));
	assert_int_equal(expect(&rig.client, REJECTED).status, 8);
	assert_in_range(rig.now - start, 0, 10 * MS);

	request_before_the_listen(0);
	assert_int_equal(expect(&rig.client, REJECTED).status, 8);
	assert_in_range(rig.now - start, 0, 290 * MS);
	request_before_the_listen(300 * MS);
	assert_int_equal(rte_rdma_cm_poll(rig.client.channel), 1);
}

/* Both sides offer `param`. @return The client's end. */
static struct test_end
connect_with(const struct rte_rdma_cm_conn_param *param, struct test_end *server)
{
	struct test_end client = prepare_client(rig.server.ipv4, RC);

	assert_ok(rte_rdma_cm_connect(client.id, param));
	*server = take_request(RC);
	assert_ok(rte_rdma_cm_accept(server->id, param));
	expect(&rig.client, ESTABLISHED);
	expect(&rig.server, ESTABLISHED);
	return client;
}

static void
assert_terms(const struct test_end *end, uint8_t depth, uint8_t retries)
{
	const struct rte_rdma_qp_attr attr = qp_attr_of(end);

	assert_int_equal(attr.max_rd_atomic, depth);
	assert_int_equal(attr.max_dest_rd_atomic, depth);
	assert_int_equal(attr.retry_cnt, retries);
	assert_int_equal(attr.rnr_retry, retries);
}

static void
unset_parameters_take_the_defaults(void **state __rte_unused)
{
	struct rte_rdma_cm_conn_param param =
		RTE_RDMA_INIT(param, .private_data = "hello", .private_data_len = 5);
	struct rte_rdma_dev_info info = RTE_RDMA_INIT(info);
	struct test_end client, server;

	assert_ok(rte_rdma_dev_info_get(rig.client.dev_id, &info));
	listen_on("0.0.0.0", RC, 0);
	client = connect_with(&param, &server);
	assert_terms(&client, info.max_qp_rd_atom, 7);
	assert_terms(&server, info.max_qp_rd_atom, 7);

	param.flags = RTE_RDMA_CM_CONN_EXACT;
	client = connect_with(&param, &server);
	assert_terms(&client, 0, 0);
	assert_terms(&server, 0, 0);

	/* What lies past an older caller's size is not its own. */
	param.size = offsetof(struct rte_rdma_cm_conn_param, flags);
	client = connect_with(&param, &server);
	assert_terms(&client, info.max_qp_rd_atom, 7);
}

static void
sizes_count_as_in_the_rest_of_the_api(void **state __rte_unused)
{
	static struct {
		struct rte_rdma_cm_id_info info;
		uint8_t beyond[8192];
	} room;
	struct rte_rdma_cm_id_attr attr = {.size = offsetof(struct rte_rdma_cm_id_attr, context),
					   .context = &room};
	struct rte_rdma_cm_event event = {.size = offsetof(struct rte_rdma_cm_event, listen_id),
					  .qkey = 7};
	struct rte_rdma_cm_id *id = rte_rdma_cm_create_id(rig.client.channel, &attr);

	assert_non_null(id);
	assert_null(rte_rdma_cm_get_context(id));
	assert_ok(rte_rdma_cm_resolve_addr(id, NULL, address(rig.server.ipv4, RIG_PORT), 0));
	rig_advance(10 * MS);
	assert_ok(rte_rdma_cm_get_event(rig.client.channel, &event));
	assert_ptr_equal(event.id, id);
	assert_int_equal(event.qkey, 7);

	memset(room.beyond, 0xa5, sizeof(room.beyond));
	room.info.size = sizeof(room);
	assert_int_equal(rte_rdma_cm_query_id(id, &room.info), -EINVAL);
	assert_int_equal(room.beyond[0], 0xa5);
	room.info.size = sizeof(room.info) + 8;
	assert_ok(rte_rdma_cm_query_id(id, &room.info));
	assert_int_equal(room.beyond[7], 0);
	assert_int_equal(room.beyond[8], 0xa5);
}

static void
send_datagram(const struct test_end *from, const struct rte_rdma_cm_event *to)
{
	const struct rte_rdma_sge sge = {(uintptr_t)from->host->memory, 100,
					 rte_rdma_mr_lkey(from->host->mr)};
	const struct rte_rdma_send_wr wr = {
		.opcode = RTE_RDMA_WR_SEND,
		.sg_list = &sge,
		.num_sge = 1,
		.ud = {.ah = rte_rdma_create_ah(from->host->pd, &to->ah_attr),
		       .qpn = to->qp_num,
		       .qkey = to->qkey},
	};

	assert_non_null(wr.ud.ah);
	assert_int_equal(rte_rdma_post_send_burst(from->qp, &wr, 1), 1);
	expect_completion(from->host, RTE_RDMA_WC_SUCCESS);
}

static void
looks_up_a_datagram_qp(void **state __rte_unused)
{
	struct test_end server = {.host = &rig.server};

	listen_on("0.0.0.0", UD, 0);

	struct test_end client = prepare_client(rig.server.ipv4, UD);

	send_longest(rte_rdma_cm_connect, client.id, 180);
	server.id = assert_private_data(expect(&rig.server, CONNECT_REQUEST), 180).id;
	give_qp(&server, UD);
	post_receive(&server);
	send_longest(rte_rdma_cm_accept, server.id, 136);

	struct rte_rdma_cm_event found = assert_private_data(expect(&rig.client, ESTABLISHED), 136);

	assert_int_equal(found.qkey, 0x01234567);
	send_datagram(&client, &found);
	assert_int_equal(expect_completion(&rig.server, RTE_RDMA_WC_SUCCESS).byte_len, 140);
	assert_int_equal(rte_rdma_cm_disconnect(client.id), -EINVAL);

	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, UD).id, NULL));
	assert_ok(rte_rdma_cm_reject(expect(&rig.server, CONNECT_REQUEST).id, pattern(), 136));
	assert_int_equal(assert_private_data(expect(&rig.client, UNREACHABLE), 136).status,
			 ROCE_SIDR_REJECTED);
}

static struct test_end
bound_datagram_end(struct test_host *host, const char *ip)
{
	struct test_end end = {.host = host, .id = new_id(host, UD)};

	assert_ok(rte_rdma_cm_bind(end.id, address(ip, 0)));
	return end;
}

static void
joins_and_leaves(const char *group, const char *receiver_ip, const char *sender_ip)
{
	struct test_end receiver = bound_datagram_end(&rig.server, receiver_ip);
	struct test_end sender = bound_datagram_end(&rig.client, sender_ip);
	struct rte_rdma_wc wc;

	assert_int_equal(rte_rdma_cm_join_multicast(sender.id, address(receiver_ip, 0), 0, NULL),
			 -EINVAL);
	give_qp(&sender, UD);
	post_receive(&sender);
	assert_ok(rte_rdma_cm_join_multicast(sender.id, address(group, 0),
					     RTE_RDMA_CM_JOIN_SEND_ONLY, &sender));
	assert_ok(rte_rdma_cm_join_multicast(receiver.id, address(group, 0), 0, &receiver));
	assert_int_equal(rte_rdma_cm_join_multicast(receiver.id, address(group, 0), 0, NULL),
			 -EADDRINUSE);
	assert_ptr_equal(expect(&rig.server, MULTICAST_JOIN).join_context, &receiver);
	give_qp(&receiver, UD);
	post_receive(&receiver);
	post_receive(&receiver);

	struct rte_rdma_cm_event joined = expect(&rig.client, MULTICAST_JOIN);

	send_datagram(&sender, &joined);
	assert_int_equal(expect_completion(&rig.server, RTE_RDMA_WC_SUCCESS).byte_len, 140);
	assert_ok(rte_rdma_cm_leave_multicast(receiver.id, address(group, 0)));
	assert_int_equal(rte_rdma_cm_leave_multicast(receiver.id, address(group, 0)),
			 -EADDRNOTAVAIL);
	send_datagram(&sender, &joined);
	assert_int_equal(rte_rdma_poll_cq_burst(rig.server.cq, &wc, 1), 0);
	assert_int_equal(rte_rdma_poll_cq_burst(rig.client.cq, &wc, 1), 0);

	/* A leave takes back an unreported join, and a destroy lets go of the QP. */
	assert_ok(rte_rdma_cm_join_multicast(receiver.id, address(group, 0), 0, NULL));
	assert_ok(rte_rdma_cm_leave_multicast(receiver.id, address(group, 0)));
	expect_silence(&rig.server);
	assert_ok(rte_rdma_cm_join_multicast(receiver.id, address(group, 0), 0, NULL));
	assert_ok(rte_rdma_cm_destroy_id(receiver.id));
	assert_ok(rte_rdma_destroy_qp(receiver.qp));
}

static void
joins_and_leaves_groups(void **state __rte_unused)
{
	joins_and_leaves("234.192.0.2", rig.server.ipv4, rig.client.ipv4);
	joins_and_leaves("ff0e::db8:1", rig.server.ipv6, rig.client.ipv6);
}

/* The QPs are used again at once, which is what provokes stale-connection rejects. */
static void
thousand_cycles_leave_nothing(void **state __rte_unused)
{
	const struct rte_rdma_qp_attr reset = RTE_RDMA_INIT(reset, .qp_state = RTE_RDMA_QPS_RESET);
	struct test_end ends[2] = {{.host = &rig.client, .qp = new_qp(&rig.client, RC, 4)},
				   {.host = &rig.server, .qp = new_qp(&rig.server, RC, 4)}};

	listen_on("0.0.0.0", RC, 0);
	for (int cycle = 0; cycle < 1000; cycle++) {
		ends[0].id = new_id(&rig.client, RC);
		resolve(ends[0].id, rig.server.ipv4);
		assert_ok(rte_rdma_cm_attach_qp(ends[0].id, ends[0].qp));
		assert_ok(rte_rdma_cm_connect(ends[0].id, NULL));
		ends[1].id = expect(&rig.server, CONNECT_REQUEST).id;
		assert_ok(rte_rdma_cm_attach_qp(ends[1].id, ends[1].qp));
		assert_ok(rte_rdma_cm_accept(ends[1].id, NULL));
		expect(&rig.client, ESTABLISHED);
		expect(&rig.server, ESTABLISHED);
		assert_carries(&ends[0], &ends[1]);
		assert_ok(rte_rdma_cm_disconnect(ends[cycle % 2].id));
		for (int i = 0; i < 2; i++) {
			expect(ends[i].host, DISCONNECTED);
			assert_ok(rte_rdma_cm_destroy_id(ends[i].id));
			assert_ok(rte_rdma_modify_qp(ends[i].qp, &reset, RTE_RDMA_QP_STATE));
		}
	}
	rig_advance(SECOND);
	assert_int_equal(rig.nb_logged, 5000);
	assert_int_equal(counter(&rig.client, "cm_endpoints"), 0);
	assert_int_equal(counter(&rig.server, "cm_endpoints"), 1);
}

int
run_connection_tests(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(connects_over_ipv4),
		RIG_TEST(connects_over_ipv6),
		RIG_TEST_WITH("connects_on_a_vlan", connects_over_ipv4, "vlan=100", "vlan=100"),
		RIG_TEST_WITH("connects_over_roce_v1", connects_over_ipv4, "roce=both", "roce=v1"),
		RIG_TEST_WITH("client_has_jumbo_frames", settles_on_the_smaller_mtu, "",
			      "mtu=4200"),
		RIG_TEST_WITH("server_has_jumbo_frames", settles_on_the_smaller_mtu, "mtu=4200",
			      ""),
		RIG_TEST(connects_to_itself),
		RIG_TEST(connects_uc),
		RIG_TEST(private_data_fills_each_message),
		RIG_TEST(reads_keep_to_the_granted_depth),
		RIG_TEST(options_reach_both_qps),
		RIG_TEST(users_move_their_own_qps),
		RIG_TEST(nobody_listens),
		RIG_TEST(connect_can_wait_for_a_listener),
		RIG_TEST(a_crowd_gets_through_a_small_backlog),
		RIG_TEST(a_server_may_name_its_port_just_before_it_listens),
		RIG_TEST(unset_parameters_take_the_defaults),
		RIG_TEST(sizes_count_as_in_the_rest_of_the_api),
		RIG_TEST(looks_up_a_datagram_qp),
		RIG_TEST(joins_and_leaves_groups),
		RIG_TEST(thousand_cycles_leave_nothing),
	};

	return cmocka_run_group_tests_name("connections", tests, NULL, NULL);
}
