/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * We play either side of Linux's captured exchanges. Every byte that we send must be the captured
 * one, except for the ids, PSN and GUID that each host chooses. Offsets are counted by hand here.
 */

#include <stdio.h>
#include <stdlib.h>
#include <roce_wire.h>

#include "cm_tests.h"

#define BODY 24
#define MAX_MESSAGES 32

struct capture {
	size_t count;
	struct captured {
		uint8_t frame[400];
		size_t length;
		struct roce_packet packet;
		uint8_t *mad;
	} messages[MAX_MESSAGES];
};

/* The datagrams to QP1 in a capture. */
static struct capture *
load(const char *name)
{
	static struct capture capture;
	const char *shared = getenv("RDMADEV_SHARED");
	uint8_t frame[65536];
	uint32_t record[4];
	char path[4096];

	snprintf(path, sizeof(path), "%s/data/%s.pcap", shared != NULL ? shared : "../shared",
		 name);

	FILE *file = fopen(path, "rb");

	if (file == NULL) {
		print_message("skip: needs the captures in ../shared/data\n");
		skip();
	}
	assert_ok(fseek(file, 24, SEEK_SET));
	capture.count = 0;
	while (fread(record, sizeof(record), 1, file) == 1) {
		struct captured *message = &capture.messages[capture.count];

		assert_in_range(record[2], 1, sizeof(frame));
		assert_int_equal(fread(frame, record[2], 1, file), 1);
		if (record[2] > sizeof(message->frame))
			continue;
		message->length = record[2];
		memcpy(message->frame, frame, message->length);
		if (roce_parse(message->frame, record[2], &message->packet) != ROCE_PACKET ||
		    roce_packet_qpn(&message->packet) != 1)
			continue;
		message->mad = roce_packet_payload(&message->packet);
		assert_true(++capture.count < MAX_MESSAGES);
	}
	fclose(file);
	return &capture;
}

static void
play(struct captured *message, struct test_host *to)
{
	const struct roce_icrc_job job = {message->packet.l3, message->packet.covered_len,
					  message->packet.net};

	roce_icrc_store_burst(&job, 1);
	rig_deliver(to, message->frame, message->length);
}

/* Take over a value that we chose, wherever the capture has Linux's. */
static void
adopt(struct capture *capture, size_t index, size_t offset, size_t size, const uint8_t *ours)
{
	uint8_t theirs[8];

	memcpy(theirs, capture->messages[index].mad + offset, size);
	for (size_t i = 0; i < capture->count; i++)
		for (uint8_t *at = capture->messages[i].mad; at < capture->messages[i].mad + 80;
		     at += 4)
			if (memcmp(at, theirs, size) == 0)
				memcpy(at, ours + offset, size);
}

static void
assert_sent(const struct captured *message)
{
	assert_memory_equal(rig_last(roce_load16(message->mad + 16))->mad, message->mad,
			    ROCE_MAD_SIZE);
}

static void
every_captured_message_encodes_to_itself(void **state __rte_unused)
{
	static const char *const names[] = {
		"linux/cm-connect-rping", "linux/cm-connect-rping-ipv6",
		"linux/cm-reject",	  "linux/cm-retry",
		"linux/cm-sidr",	  "rxe-tutorial/rdma_cm",
		"rxe-tutorial/rping",
	};

	for (size_t n = 0; n < RTE_DIM(names); n++) {
		const struct capture *capture = load(names[n]);

		assert_true(capture->count >= 2);
		for (size_t i = 0; i < capture->count; i++) {
			struct roce_cm_message message;
			uint8_t again[ROCE_MAD_SIZE];

			assert_true(roce_cm_decode(capture->messages[i].mad, &message));
			roce_cm_encode(&message, again);
			assert_memory_equal(again, capture->messages[i].mad, ROCE_MAD_SIZE);
		}
	}
}

static void
messages_are_routed_to_their_process(void **state __rte_unused)
{
	const struct capture *capture = load("linux/cm-connect-rping");
	const uint8_t junk[ROCE_MAD_SIZE] = {1, 4, 1, 1};
	uint64_t key;

	assert_int_equal(roce_mad_route(capture->messages[0].mad, &key), ROCE_MAD_FOR_SERVICE);
	assert_int_equal(key, 0x01061c06);
	assert_int_equal(roce_mad_route(capture->messages[1].mad, &key), ROCE_MAD_FOR_ID);
	assert_int_equal(key, 0xe1ab7778);
	capture = load("linux/cm-sidr");
	assert_int_equal(roce_mad_route(capture->messages[1].mad, &key), ROCE_MAD_FOR_ID);
	assert_int_equal(key, 0xe2ab7778);
	assert_int_equal(roce_mad_route(load("linux/cm-retry")->messages[3].mad, &key),
			 ROCE_MAD_FOR_ALL);
	assert_int_equal(roce_mad_route(junk, &key), ROCE_MAD_FOR_NOBODY);
}

/* The other device only responds to ARP and neighbour discovery. */
static void
mute_the_wire(void)
{
	memset(rig.lose, 0xff, sizeof(rig.lose));
}

static struct rte_rdma_cm_conn_param
rping_param(uint32_t qp_num)
{
	return (struct rte_rdma_cm_conn_param){
		.size = sizeof(struct rte_rdma_cm_conn_param),
		.qp_num = qp_num,
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
}

static void
serve_rping(const char *name)
{
	struct capture *capture = load(name);
	struct captured *messages = capture->messages;
	const struct rte_rdma_cm_conn_param param =
		rping_param(roce_load32(messages[1].mad + BODY + 12) >> 8);
	struct rte_rdma_qp_attr attr = RTE_RDMA_INIT(attr, .qp_state = RTE_RDMA_QPS_RTS);
	uint32_t mask;

	play(&messages[0], &rig.server);

	struct rte_rdma_cm_id *id = expect(&rig.server, CONNECT_REQUEST).id;

	assert_ok(rte_rdma_cm_accept(id, &param));
	rig_advance(10 * MS);

	const uint8_t *response = rig_last(ROCE_CM_REP)->mad;

	adopt(capture, 1, BODY, 4, response);
	adopt(capture, 1, BODY + 20, 3, response);
	adopt(capture, 1, BODY + 28, 8, response);
	messages[1].mad[BODY + 26] = response[BODY + 26] & 0xf8; /* The device's ack delay. */
	assert_sent(&messages[1]);
	assert_ok(rte_rdma_cm_init_qp_attr(id, &attr, &mask));
	assert_int_equal(attr.sq_psn, roce_load32(messages[0].mad + BODY + 44) >> 8);
	assert_int_equal(attr.timeout, 19);
	play(&messages[2], &rig.server);
	expect(&rig.server, ESTABLISHED);
	play(&messages[3], &rig.server);
	expect(&rig.server, DISCONNECTED);
	assert_sent(&messages[4]);
}

static void
serves_as_linux_does(void **state __rte_unused)
{
	mute_the_wire();
	listen_on("::", RC, 0);
	serve_rping("linux/cm-connect-rping");
	serve_rping("linux/cm-connect-rping-ipv6");
}

static struct rte_rdma_cm_id *
request_as_captured(struct capture *capture, const char *source, const char *destination)
{
	const uint8_t *captured = capture->messages[0].mad;
	const struct rte_rdma_cm_conn_param param =
		rping_param(roce_load32(captured + BODY + 32) >> 8);
	struct rte_rdma_cm_id *id = new_id(&rig.client, RC);

	assert_ok(rte_rdma_cm_set_option(id, RTE_RDMA_CM_OPT_ACK_TIMEOUT, 19));
	assert_ok(rte_rdma_cm_bind(id, address(source, roce_load16(captured + BODY + 142))));
	resolve(id, destination);
	assert_ok(rte_rdma_cm_connect(id, &param));

	const uint8_t *request = rig_last(ROCE_CM_REQ)->mad;

	adopt(capture, 0, 8, 8, request);
	adopt(capture, 0, BODY, 4, request);
	adopt(capture, 0, BODY + 16, 8, request);
	adopt(capture, 0, BODY + 44, 3, request);
	assert_sent(&capture->messages[0]);
	return id;
}

static void
call_rping(const char *name, const char *source, const char *destination)
{
	struct capture *capture = load(name);
	struct rte_rdma_cm_id *id = request_as_captured(capture, source, destination);

	play(&capture->messages[1], &rig.client);
	expect(&rig.client, CONNECT_RESPONSE);
	assert_ok(rte_rdma_cm_establish(id));
	assert_sent(&capture->messages[2]);
	assert_ok(rte_rdma_cm_disconnect(id));
	assert_sent(&capture->messages[3]);
	play(&capture->messages[4], &rig.client);
	assert_ok(expect(&rig.client, DISCONNECTED).status);
}

static void
calls_as_linux_does(void **state __rte_unused)
{
	mute_the_wire();
	call_rping("linux/cm-connect-rping", "0.0.0.0", rig.server.ipv4);
	call_rping("linux/cm-connect-rping-ipv6", "::", rig.server.ipv6);
}

static void
rejects_as_linux_does(void **state __rte_unused)
{
	struct capture *capture = load("linux/cm-reject");
	uint8_t reply[ROCE_MAD_SIZE];

	mute_the_wire();
	assert_true(roce_mad_refuse(capture->messages[0].mad, reply));
	assert_memory_equal(reply, capture->messages[1].mad, ROCE_MAD_SIZE);
	assert_false(roce_mad_refuse(reply, reply));
	play(&capture->messages[0], &rig.server);
	rig_advance(10 * MS);
	assert_sent(&capture->messages[1]);

	request_as_captured(capture, "0.0.0.0", rig.server.ipv4);
	play(&capture->messages[1], &rig.client);
	assert_int_equal(expect(&rig.client, REJECTED).status, 8);
}

static void
retries_and_gives_up_as_linux_does(void **state __rte_unused)
{
	struct capture *capture = load("linux/cm-retry");

	mute_the_wire();
	listen_on("0.0.0.0", RC, 0);
	for (size_t i = 0; i < capture->count; i++)
		play(&capture->messages[i], &rig.server);
	expect(&rig.server, CONNECT_REQUEST);
	assert_int_equal(expect(&rig.server, REJECTED).status, RTE_RDMA_CM_REJECT_TIMEOUT);

	struct rte_rdma_cm_id *id = request_as_captured(capture, "0.0.0.0", rig.server.ipv4);

	rig_advance(15 * SECOND);
	assert_true(rig.seen[ROCE_CM_REQ] >= 3);
	assert_sent(&capture->messages[2]);
	assert_ok(rte_rdma_cm_destroy_id(id));
	assert_sent(&capture->messages[3]);
}

static void
looks_up_as_linux_does(void **state __rte_unused)
{
	struct capture *capture = load("linux/cm-sidr");
	const struct rte_rdma_cm_conn_param param = RTE_RDMA_INIT(param, .qp_num = 0x2b);
	struct rte_rdma_cm_id *id = new_id(&rig.client, UD);

	mute_the_wire();
	listen_on("0.0.0.0", UD, 0);
	play(&capture->messages[0], &rig.server);
	assert_ok(rte_rdma_cm_accept(expect(&rig.server, CONNECT_REQUEST).id, &param));
	rig_advance(10 * MS);
	assert_sent(&capture->messages[1]);

	assert_ok(rte_rdma_cm_bind(id, address("0.0.0.0", 0x9517)));
	resolve(id, rig.server.ipv4);
	assert_ok(rte_rdma_cm_connect(id, NULL));
	adopt(capture, 0, 8, 8, rig_last(ROCE_CM_SIDR_REQ)->mad);
	adopt(capture, 0, BODY, 4, rig_last(ROCE_CM_SIDR_REQ)->mad);
	assert_sent(&capture->messages[0]);
	play(&capture->messages[1], &rig.client);
	assert_int_equal(expect(&rig.client, ESTABLISHED).qp_num, 0x2b);
}

int
run_capture_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_captured_message_encodes_to_itself),
		cmocka_unit_test(messages_are_routed_to_their_process),
		RIG_TEST(serves_as_linux_does),
		RIG_TEST(calls_as_linux_does),
		RIG_TEST(rejects_as_linux_does),
		RIG_TEST(retries_and_gives_up_as_linux_does),
		RIG_TEST(looks_up_as_linux_does),
	};

	return cmocka_run_group_tests_name("captures", tests, NULL, NULL);
}
