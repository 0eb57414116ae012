/* SPDX-License-Identifier: BSD-3-Clause */

/* Loss, duplicates, peers that go away, forgeries and floods. */

#include <limits.h>
#include <stdio.h>

#include "cm_tests.h"

#define FOR_EVER UINT_MAX

/* A whole life, in which each side must see each event exactly once. */
static void
live_once(bool server_disconnects)
{
	struct test_end client, server;

	connect_pair(&client, &server);
	assert_carries(&client, &server);
	assert_ok(rte_rdma_cm_disconnect(server_disconnects ? server.id : client.id));
	assert_ok(expect(&rig.server, DISCONNECTED).status);
	assert_ok(expect(&rig.client, DISCONNECTED).status);
	expect_silence(&rig.client);
	expect_silence(&rig.server);
	destroy_end(&client);
	destroy_end(&server);
}

static void
assert_nothing_left(unsigned int listeners)
{
	rig_advance(100 * SECOND);
	expect_silence(&rig.client);
	expect_silence(&rig.server);
	assert_int_equal(counter(&rig.client, "cm_endpoints"), 0);
	assert_int_equal(counter(&rig.server, "cm_endpoints"), listeners);
}

static void
each_message_lost_in_turn(void **state __rte_unused)
{
	static const enum roce_cm_kind kinds[] = {ROCE_CM_REQ, ROCE_CM_REP, ROCE_CM_RTU,
						  ROCE_CM_DREQ, ROCE_CM_DREP};

	listen_on("0.0.0.0", RC, 0);
	for (size_t i = 0; i < 2 * RTE_DIM(kinds); i++) {
		uint64_t start = rig.now;

		rig.lose[kinds[i / 2]] = 1;
		live_once(i % 2);
		assert_int_equal(rig.lose[kinds[i / 2]], 0);
		assert_in_range(rig.now - start, 500 * MS, 700 * MS);
		assert_nothing_left(1);
	}
}

static void
lost_reject_is_repeated(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));

	struct rte_rdma_cm_id *request = expect(&rig.server, CONNECT_REQUEST).id;

	rig.lose[ROCE_CM_REJ] = 1;
	assert_ok(rte_rdma_cm_reject(request, "busy", 5));
	assert_ok(rte_rdma_cm_destroy_id(request));
	assert_string_equal((const char *)expect(&rig.client, REJECTED).private_data, "busy");
	assert_int_equal(rig.seen[ROCE_CM_REJ], 2);
	expect_silence(&rig.server);
}

static void
lost_lookup_is_repeated(void **state __rte_unused)
{
	listen_on("0.0.0.0", UD, 0);
	for (int kind = ROCE_CM_SIDR_REQ; kind <= ROCE_CM_SIDR_REP; kind++) {
		struct test_end client = prepare_client(rig.server.ipv4, UD);

		rig.lose[kind] = 1;
		assert_ok(rte_rdma_cm_connect(client.id, NULL));

		struct test_end server = take_request(UD);

		assert_ok(rte_rdma_cm_accept(server.id, NULL));
		assert_int_equal(expect(&rig.client, ESTABLISHED).qp_num,
				 rte_rdma_qp_num(server.qp));
		assert_int_equal(rig.lose[kind], 0);
		destroy_end(&client);
		destroy_end(&server);
		assert_nothing_left(1);
	}
}

static void
slow_server_asks_for_patience(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));

	struct test_end server = take_request(RC);

	rig.lose[ROCE_CM_MRA] = 1;
	rig_advance(200 * SECOND);
	assert_int_equal(rig_last(ROCE_CM_MRA)->fields.local_response_timeout, 24);
	expect_silence(&rig.server);
	assert_ok(rte_rdma_cm_accept(server.id, NULL));
	expect(&rig.client, ESTABLISHED);
	expect(&rig.server, ESTABLISHED);

	/* Patience has an end. */
	uint64_t start = rig.now;

	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));
	assert_int_equal(expect(&rig.client, UNREACHABLE).status, -ETIMEDOUT);
	assert_in_range(rig.now - start, 500 * SECOND, 1200 * SECOND);
}

/* Two copies of a REP in one poll draw an MRA, and the RTU that follows it is lost. */
static void
receipt_does_not_delay_the_repair_of_a_loss(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	rig.duplicate = true;
	rig.lose[ROCE_CM_RTU] = 1;
	live_once(false);
	assert_int_equal(rig_last(ROCE_CM_MRA)->fields.subject, ROCE_CM_ABOUT_REP);
	assert_in_range(rig.now - SECOND, 500 * MS, 700 * MS);
}

static void
response_after_a_reject_is_refused(void **state __rte_unused)
{
	uint8_t request[ROCE_MAD_SIZE];

	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));
	expect(&rig.client, REJECTED);
	memcpy(request, rig_last(ROCE_CM_REQ)->mad, sizeof(request));
	listen_on("0.0.0.0", RC, 0);
	rig_forge_mad(&rig.server, rig.client.ipv4, request);
	assert_ok(rte_rdma_cm_accept(take_request(RC).id, NULL));
	assert_int_equal(expect(&rig.server, REJECTED).status, RTE_RDMA_CM_REJECT_INVALID_COMM_ID);
	assert_int_equal(rig.seen[ROCE_CM_RTU], 0);
	expect_silence(&rig.client);
}

static void
duplicates_change_nothing(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	rig.duplicate = true;
	live_once(false);
	live_once(true);
	assert_nothing_left(1);
	assert_int_not_equal(counter(&rig.server, "cm_rx_duplicates"), 0);
}

static void
survives_random_loss_and_duplicates(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	for (uint64_t seed = 1; seed <= 200; seed++) {
		rig.random = seed;
		live_once(seed % 2);
	}
	assert_nothing_left(1);
}

static void
data_overtakes_the_rtu(void **state __rte_unused)
{
	listen_on("0.0.0.0", RC, 0);
	rig.lose[ROCE_CM_RTU] = FOR_EVER;
	for (int with_data = 1; with_data >= 0; with_data--) {
		struct test_end client = prepare_client(rig.server.ipv4, RC);

		assert_ok(rte_rdma_cm_connect(client.id, NULL));

		struct test_end server = take_request(RC);
		uint64_t start = rig.now;

		assert_ok(rte_rdma_cm_accept(server.id, NULL));
		expect(&rig.client, ESTABLISHED);
		expect_silence(&rig.server);
		if (with_data)
			assert_carries(&client, &server);
		else
			assert_ok(rte_rdma_cm_disconnect(client.id));
		expect(&rig.server, ESTABLISHED);
		assert_in_range(rig.now - start, 0, 2 * MS);
	}
	expect(&rig.server, DISCONNECTED);
}

static void
both_disconnect_at_once(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);
	assert_ok(rte_rdma_cm_disconnect(client.id));
	assert_ok(rte_rdma_cm_disconnect(server.id));
	assert_ok(expect(&rig.client, DISCONNECTED).status);
	assert_ok(expect(&rig.server, DISCONNECTED).status);
	assert_int_equal(rig.seen[ROCE_CM_DREQ], 2);
	destroy_end(&client);
	destroy_end(&server);
	assert_nothing_left(1);
	assert_int_equal(rig.seen[ROCE_CM_DREQ], 2);
}

static void
silence_ends_in_timeouts(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);
	rig.lose[ROCE_CM_REQ] = rig.lose[ROCE_CM_DREQ] = rig.lose[ROCE_CM_SIDR_REQ] = FOR_EVER;
	assert_ok(rte_rdma_cm_disconnect(client.id));
	assert_int_equal(expect(&rig.client, DISCONNECTED).status, -ETIMEDOUT);
	assert_in_range(rig.now - SECOND, 70 * SECOND, 75 * SECOND);
	assert_int_equal(rig.seen[ROCE_CM_DREQ], 1 + 3 + 15);

	for (int type = RC; type <= UD; type += UD - RC) {
		struct rte_rdma_cm_id *id = prepare_client(rig.server.ipv4, type).id;
		uint64_t start = rig.now;

		assert_ok(rte_rdma_cm_set_option(id, RTE_RDMA_CM_OPT_RESPONSE_TIMEOUT, 10));
		assert_ok(rte_rdma_cm_set_option(id, RTE_RDMA_CM_OPT_MAX_RETRIES, 2));
		assert_ok(rte_rdma_cm_connect(id, NULL));
		assert_int_equal(expect(&rig.client, UNREACHABLE).status, -ETIMEDOUT);
		assert_int_equal(rig.now - start, 3 * (4096 << 10));
	}

	/* With no RTU and no data the server gives up, and the client must learn of it. */
	rig.lose[ROCE_CM_REQ] = 0;
	rig.lose[ROCE_CM_RTU] = FOR_EVER;
	assert_ok(rte_rdma_cm_connect(prepare_client(rig.server.ipv4, RC).id, NULL));
	server = take_request(RC);
	assert_ok(rte_rdma_cm_accept(server.id, NULL));
	expect(&rig.client, ESTABLISHED);
	assert_int_equal(expect(&rig.server, UNREACHABLE).status, -ETIMEDOUT);
	assert_int_equal(qp_attr_of(&server).qp_state, RTE_RDMA_QPS_ERR);
	assert_int_equal(expect(&rig.client, DISCONNECTED).status, -ECONNRESET);
}

static void
destroy_tells_the_peer_in_every_state(void **state __rte_unused)
{
	struct rte_rdma_cm_id *listener = listen_on("0.0.0.0", RC, 0);
	struct test_end client = prepare_client(rig.server.ipv4, RC), server;

	assert_ok(rte_rdma_cm_connect(client.id, NULL));
	server = take_request(RC);
	destroy_end(&client);
	assert_int_equal(expect(&rig.server, REJECTED).status, RTE_RDMA_CM_REJECT_TIMEOUT);
	assert_int_equal(rte_rdma_cm_accept(server.id, NULL), -EINVAL);
	destroy_end(&server);

	for (int accepted = 0; accepted <= 1; accepted++) {
		client = prepare_client(rig.server.ipv4, RC);
		assert_ok(rte_rdma_cm_connect(client.id, NULL));
		server = take_request(RC);
		if (accepted)
			assert_ok(rte_rdma_cm_accept(server.id, NULL));
		destroy_end(&server);
		assert_int_equal(expect(&rig.client, REJECTED).status, RTE_RDMA_CM_REJECT_CONSUMER);
		destroy_end(&client);
	}

	/* The DREQ is repeated though its id is gone. */
	connect_pair(&client, &server);
	rig.lose[ROCE_CM_DREQ] = 2;
	destroy_end(&client);
	expect(&rig.server, DISCONNECTED);
	destroy_end(&server);

	client = prepare_client(rig.server.ipv4, RC);
	assert_ok(rte_rdma_cm_connect(client.id, NULL));
	rig_settle();
	assert_ok(rte_rdma_cm_destroy_id(listener));
	assert_int_equal(expect(&rig.client, REJECTED).status, RTE_RDMA_CM_REJECT_CONSUMER);
	destroy_end(&client);
	assert_nothing_left(0);
}

static void
stale_connection_is_ended(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);

	const struct rte_rdma_cm_conn_param same_qp =
		RTE_RDMA_INIT(same_qp, .qp_num = rte_rdma_qp_num(client.qp));

	/* The client restarts without a word. */
	rig.cut = true;
	assert_ok(rte_rdma_cm_close(rig.client.channel));
	rig.client.channel = rte_rdma_cm_open(rig.client.dev_id, NULL);
	rig_settle();
	rig.cut = false;
	client.id = new_id(&rig.client, RC);
	resolve(client.id, rig.server.ipv4);
	assert_ok(rte_rdma_cm_connect(client.id, &same_qp));
	assert_int_equal(expect(&rig.client, REJECTED).status, RTE_RDMA_CM_REJECT_STALE_CONNECTION);
	assert_ptr_equal(expect(&rig.server, DISCONNECTED).id, server.id);

	client.id = new_id(&rig.client, RC);
	resolve(client.id, rig.server.ipv4);
	assert_ok(rte_rdma_cm_connect(client.id, &same_qp));
	expect(&rig.server, CONNECT_REQUEST);
}

static void
only_the_peer_ends_a_connection(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);

	const struct roce_cm_message first = rig_last(ROCE_CM_REQ)->fields;
	struct roce_cm_message message = rig_last(ROCE_CM_RTU)->fields;
	struct roce_cm_message twin = stranger_request(first.local_id, first.qpn);

	memcpy(twin.guid, first.guid, sizeof(twin.guid));
	rig_forge(&rig.server, STRANGER, &twin);
	assert_ok(rte_rdma_cm_destroy_id(expect(&rig.server, CONNECT_REQUEST).id));
	message.kind = ROCE_CM_REJ;
	rig_forge(&rig.server, STRANGER, &message);
	message.kind = ROCE_CM_DREQ;
	rig_forge(&rig.server, rig.client.ipv4, &message);
	message.qpn = rte_rdma_qp_num(server.qp);
	rig_forge(&rig.server, STRANGER, &message);
	message.local_id++;
	rig_forge(&rig.server, rig.client.ipv4, &message);
	expect_silence(&rig.server);
	assert_carries(&client, &server);
	message.local_id--;
	rig_forge(&rig.server, rig.client.ipv4, &message);
	expect(&rig.server, DISCONNECTED);
}

static void
assert_rejected(const struct roce_cm_message *request, uint16_t reason)
{
	unsigned int before = rig.seen[ROCE_CM_REJ];

	rig_forge(&rig.server, STRANGER, request);
	assert_int_equal(rig_last(ROCE_CM_REJ)->fields.reason, reason);
	assert_int_equal(rig.seen[ROCE_CM_REJ], before + 1);
}

static void
bad_requests_are_rejected_by_name(void **state __rte_unused)
{
	const struct roce_cm_message good = stranger_request(1, 100);
	struct roce_cm_message bad = good;

	listen_on("0.0.0.0", RC, 0);
	listen_on("0.0.0.0", UD, 0);
	bad.local_gid[15] = 2;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_INVALID_GID);
	bad = good;
	bad.mtu = RTE_RDMA_MTU_2048;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_INVALID_MTU);
	assert_int_equal(rig_last(ROCE_CM_REJ)->fields.info[0], RTE_RDMA_MTU_1024 << 4);
	bad.mtu = 0;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_INVALID_MTU);
	bad = good;
	bad.extended_transport = 1;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_INVALID_TRANSPORT);
	bad = good;
	bad.private_data[1] = 0x50;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_NO_LISTENER);
	bad = good;
	bad.private_data[32] = 127;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_NO_LISTENER);
	bad = good;
	bad.service_id = roce_cm_service_id(RTE_RDMA_CM_PS_UDP, RIG_PORT);
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_NO_LISTENER);
	bad = good;
	bad.kind = ROCE_CM_REP;
	assert_rejected(&bad, RTE_RDMA_CM_REJECT_INVALID_COMM_ID);
	assert_nothing_left(2);
	rig_forge(&rig.server, STRANGER, &good);
	expect(&rig.server, CONNECT_REQUEST);
}

static void
flood(uint32_t count)
{
	static uint32_t serial;

	for (uint32_t i = 0; i < count; i++) {
		serial++;

		const struct roce_cm_message request = stranger_request(serial, serial);

		rig_forge(&rig.server, STRANGER, &request);
		if (i % 16 == 0)
			rig_step();
	}
	rig_settle();
}

static unsigned int
reject_all_requests(void)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);
	unsigned int count = 0;

	for (; rte_rdma_cm_get_event(rig.server.channel, &event) == 0; count++)
		assert_ok(rte_rdma_cm_destroy_id(event.id));
	return count;
}

static void
backlog_and_rate_are_kept(void **state __rte_unused)
{
	struct rte_rdma_cm_id *listener = listen_on("0.0.0.0", RC, 10);

	flood(2000);
	assert_int_equal(counter(&rig.server, "cm_endpoints"), 1 + 10);
	assert_int_equal(counter(&rig.server, "cm_ignored_backlog"), 1990);
	assert_int_equal(rig.seen[ROCE_CM_REJ], 0);
	assert_int_equal(reject_all_requests(), 10);

	rig_advance(SECOND);
	assert_ok(rte_rdma_cm_listen(listener, 0));
	assert_ok(rte_rdma_cm_set_option(listener, RTE_RDMA_CM_OPT_REQUEST_RATE, 100));
	flood(300);
	assert_int_equal(reject_all_requests(), 100);
	rig_advance(SECOND / 4);
	flood(300);
	assert_int_equal(reject_all_requests(), 25);
	assert_int_equal(counter(&rig.server, "cm_rejected_rate"), 475);
}

static void
floods_leave_memory_bounded_and_connections_alive(void **state __rte_unused)
{
	struct test_end client, server;

	listen_on("0.0.0.0", RC, 0);
	connect_pair(&client, &server);
	for (int round = 0; round < 18; round++) {
		flood(1000);
		assert_int_equal(reject_all_requests(), 1000);
		assert_carries(&client, &server);
	}
	assert_int_equal(counter(&rig.server, "cm_lingering"), 16384);
	assert_int_equal(counter(&rig.server, "cm_endpoints"), 16384 + 2);

	/* Responses to hosts that do not exist must not hold up the others. */
	rig.anonymous = true;
	for (int i = 0; i < 2000; i++) {
		const struct roce_cm_message request = {.kind = ROCE_CM_DREQ};
		char absent[32];

		snprintf(absent, sizeof(absent), "192.0.2.%d", 100 + i % 100);
		rig_forge(&rig.server, absent, &request);
		rig_step();
	}

	uint64_t start = rig.now;

	live_once(false);
	assert_in_range(rig.now - start, 0, 10 * MS);
	rig_advance(10 * SECOND);
	assert_int_equal(counter(&rig.server, "cm_lingering"), 0);
	assert_int_equal(counter(&rig.server, "cm_dropped"), 2000);
	assert_int_equal(rte_rdma_cm_deadline(rig.server.channel), UINT64_MAX);
}

int
run_fault_tests(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(each_message_lost_in_turn),
		RIG_TEST(lost_reject_is_repeated),
		RIG_TEST(lost_lookup_is_repeated),
		RIG_TEST(slow_server_asks_for_patience),
		RIG_TEST(receipt_does_not_delay_the_repair_of_a_loss),
		RIG_TEST(response_after_a_reject_is_refused),
		RIG_TEST(duplicates_change_nothing),
		RIG_TEST(survives_random_loss_and_duplicates),
		RIG_TEST(data_overtakes_the_rtu),
		RIG_TEST(both_disconnect_at_once),
		RIG_TEST(silence_ends_in_timeouts),
		RIG_TEST(destroy_tells_the_peer_in_every_state),
		RIG_TEST(stale_connection_is_ended),
		RIG_TEST(only_the_peer_ends_a_connection),
		RIG_TEST(bad_requests_are_rejected_by_name),
		RIG_TEST(backlog_and_rate_are_kept),
		RIG_TEST(floods_leave_memory_bounded_and_connections_alive),
	};

	return cmocka_run_group_tests_name("faults", tests, NULL, NULL);
}
