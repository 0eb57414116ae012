/* SPDX-License-Identifier: BSD-3-Clause */

/* Injected faults, and the capture file. */

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_mbuf.h>

#include "port_tests.h"

#define DATAGRAMS 4000
#define BURST 16
#define NUMBER_OFFSET 62 /* Of a datagram's payload in its frame. */
#define PCAPNG_HEADERS 60
#define PCAPNG_DATAGRAM (44 + 72)
#define QUIET ",embedded=1,ip=192.0.2.1,neigh=192.0.2.2@02:00:00:00:00:02,"

struct sender {
	struct test_net *net;
	struct test_end *end;
	struct rte_rdma_ah *ah;
	uint32_t sent, seen;
	uint32_t numbers[2 * DATAGRAMS];
};

static struct sender *
sender_new(const char *name, const char *arguments)
{
	struct sender *sender = calloc(1, sizeof(*sender));
	struct rte_rdma_ah_attr path;
	char devargs[512];

	snprintf(devargs, sizeof(devargs), "%s" QUIET "%s", name, arguments);
	sender->net = test_net_of(devargs, NULL);
	sender->end = test_end_new(&sender->net->a, RTE_RDMA_QPT_UD, 4 * DATAGRAMS, NULL);
	test_ready(sender->end, RTE_RDMA_QPS_RTS);
	path = test_path(&sender->net->a, &sender->net->a);
	path.grh.dgid.raw[15] = 2;
	sender->ah = rte_rdma_create_ah(sender->net->a.pd, &path);
	return sender;
}

static void
collect(struct sender *sender)
{
	struct rte_rdma_engine *engine = rte_rdma_engine_get(sender->net->a.dev_id, 0);
	struct rte_rdma_wc wcs[BURST];
	struct rte_mbuf *frame;

	for (int idle = 0; idle < 3; idle++) {
		while (rte_rdma_engine_output(engine, &frame, 1) == 1) {
			memcpy(&sender->numbers[sender->seen++],
			       rte_pktmbuf_mtod_offset(frame, void *, NUMBER_OFFSET), 4);
			rte_pktmbuf_free(frame);
		}
	}
	rte_rdma_poll_cq_burst(sender->end->send_cq, wcs, BURST);
}

/* Datagrams that each hold their number. */
static void
send_numbers(struct sender *sender, uint32_t count)
{
	for (uint32_t end = sender->sent + count; sender->sent < end;) {
		struct rte_rdma_sge sge = test_sge(sender->end, 4 * sender->sent, 4);
		struct rte_rdma_send_wr wr = {
			.sg_list = &sge,
			.num_sge = 1,
			.opcode = RTE_RDMA_WR_SEND,
			.send_flags = RTE_RDMA_SEND_SIGNALED,
			.ud = {sender->ah, 7, TEST_QKEY},
		};

		memcpy(sender->end->buf + 4 * sender->sent, &sender->sent, 4);
		test_post(sender->end, &wr);
		if (++sender->sent % BURST == 0 || sender->sent == end)
			collect(sender);
	}
}

static void
sender_free(struct sender *sender)
{
	test_net_close(sender->net);
	free(sender);
}

static void
each_fault_happens_at_its_rate_and_is_counted(void **state __rte_unused)
{
	struct sender *sender = sender_new("rdma_soft_f", "loss=0.1,duplicate=0.05,reorder=0.2");
	unsigned int lost = 0, doubled = 0, late = 0;
	uint8_t copies[DATAGRAMS] = {0};
	uint32_t highest = 0;

	send_numbers(sender, DATAGRAMS);
	for (uint32_t i = 0; i < sender->seen; i++) {
		copies[sender->numbers[i]]++;
		late += sender->numbers[i] < highest;
		highest = RTE_MAX(highest, sender->numbers[i]);
	}
	for (uint32_t i = 0; i < DATAGRAMS; i++) {
		lost += copies[i] == 0;
		doubled += copies[i] == 2;
	}
	assert_in_range(lost, 320, 480);
	assert_in_range(doubled, 130, 230);
	assert_in_range(late, 550, 800);
	assert_int_equal(lost, test_counter(&sender->net->a, "injected_losses"));
	assert_int_equal(doubled, test_counter(&sender->net->a, "injected_duplicates"));
	assert_in_range(test_counter(&sender->net->a, "injected_reorders"), late, 820);
	sender_free(sender);
}

static uint32_t
fate_of_frames(const char *name, const char *arguments)
{
	struct sender *sender = sender_new(name, arguments);
	uint32_t hash = 0;

	send_numbers(sender, 256);
	for (uint32_t i = 0; i < sender->seen; i++)
		hash = hash * 31 + sender->numbers[i];
	sender_free(sender);
	return hash;
}

static void
a_seed_replays_the_faults_of_a_device(void **state __rte_unused)
{
	uint32_t first = fate_of_frames("rdma_soft_f", "loss=0.2,reorder=0.2,seed=5");

	assert_int_equal(first, fate_of_frames("rdma_soft_f", "loss=0.2,reorder=0.2,seed=5"));
	assert_int_not_equal(first, fate_of_frames("rdma_soft_f", "loss=0.2,reorder=0.2,seed=6"));
	assert_int_not_equal(first, fate_of_frames("rdma_soft_g", "loss=0.2,reorder=0.2,seed=5"));
}

static void
every_corrupted_frame_is_caught(void **state __rte_unused)
{
	struct test_net *net = test_net_simulated(",corrupt=0.05", "");
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, 1 << 16);

	for (int i = 0; i < 200; i++)
		move_and_check(end, i % 10 == 0 ? 1 << 16 : i);
	test_settle(net);
	assert_true(test_counter(&net->a, "injected_corruptions") > 100);
	assert_int_equal(test_counter(&net->a, "injected_corruptions"),
			 test_counter(&net->b, "rx_icrc_errors") +
				 test_counter(&net->b, "rx_malformed") +
				 test_counter(&net->b, "rx_unknown_qp"));
	test_net_close(net);
}

static void
data_is_exact_under_all_faults_at_once(void **state __rte_unused)
{
	const char *faults = ",loss=3%,reorder=10%,duplicate=5%,corrupt=2%";
	struct test_net *net = test_net_simulated(faults, faults);
	struct test_end *end = test_pair(net, RTE_RDMA_QPT_RC, 100001);

	for (int i = 0; i < 30; i++)
		move_and_check(end, 100001);
	test_net_close(net);
}

static void
capture_path(char *folder, char *argument, size_t size)
{
	assert_non_null(mkdtemp(folder));
	snprintf(argument, size, "pcap=%s/capture", folder);
}

static off_t
size_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_size;
}

static void
devices_share_a_capture_and_a_later_one_starts_it_anew(void **state __rte_unused)
{
	char folder[] = "/tmp/rdmadev-XXXXXX", argument[64], *path = argument + strlen("pcap=");
	struct sender *one, *other;

	capture_path(folder, argument, sizeof(argument));
	one = sender_new("rdma_soft_f", argument);
	send_numbers(one, 3);
	other = sender_new("rdma_soft_g", argument);
	send_numbers(other, 2);
	send_numbers(one, 1);
	assert_int_equal(size_of(path), PCAPNG_HEADERS + 6 * PCAPNG_DATAGRAM);
	sender_free(one);
	sender_free(other);
	sender_free(sender_new("rdma_soft_f", argument));
	assert_int_equal(size_of(path), PCAPNG_HEADERS);
	assert_int_equal(unlink(path) + rmdir(folder), 0);
}

static void
traffic_outlives_the_reader_of_a_pipe(void **state __rte_unused)
{
	char folder[] = "/tmp/rdmadev-XXXXXX", argument[64], *path = argument + strlen("pcap=");
	struct sender *sender;
	char bytes[1024];
	int reader;

	capture_path(folder, argument, sizeof(argument));
	assert_int_equal(mkfifo(path, 0600), 0);
	reader = open(path, O_RDONLY | O_NONBLOCK);
	sender = sender_new("rdma_soft_f", argument);
	send_numbers(sender, 1);
	assert_int_equal(read(reader, bytes, sizeof(bytes)), PCAPNG_HEADERS + PCAPNG_DATAGRAM);
	close(reader);
	send_numbers(sender, 40);
	assert_int_equal(sender->seen, 41);
	test_expect_log("Broken pipe", __FILE__, __LINE__);
	sender_free(sender);
	assert_int_equal(unlink(path) + rmdir(folder), 0);
}

/* cmocka treats SIGSYS as it does SIGSEGV, for which the library has a handler of its own. */
static void
a_crash_is_left_to_end_the_program(void **state __rte_unused)
{
	struct sigaction action;

	assert_int_equal(sigaction(SIGSYS, NULL, &action), 0);
	assert_true(action.sa_handler == SIG_DFL);
}

int
run_fault_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_crash_is_left_to_end_the_program),
		cmocka_unit_test(each_fault_happens_at_its_rate_and_is_counted),
		cmocka_unit_test(a_seed_replays_the_faults_of_a_device),
		cmocka_unit_test(every_corrupted_frame_is_caught),
		cmocka_unit_test(data_is_exact_under_all_faults_at_once),
		cmocka_unit_test(devices_share_a_capture_and_a_later_one_starts_it_anew),
		cmocka_unit_test(traffic_outlives_the_reader_of_a_pipe),
	};

	return cmocka_run_group_tests_name("faults", tests, NULL, NULL);
}
