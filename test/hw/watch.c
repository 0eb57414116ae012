/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What happens to the kernel device of $RDMADEV_TEST_DEVICE when its interface changes. It runs
 * `ip` and `rdma` on eth0, so it is for a throwaway guest only. The last test deletes the device.
 */

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>


#include <test_harness.h>

#define DEPTH 16

static const char *ibdev;

static pid_t
start(const char *command)
{
	char *argv[] = {"sh", "-c", (char *)(uintptr_t)command, NULL};
	pid_t pid;

	assert_int_equal(posix_spawnp(&pid, "sh", NULL, NULL, argv, environ), 0);
	return pid;
}

static void
finish(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}

static bool
has_address(const struct test_host *host, const char *text, struct rte_rdma_gid_attr *found)
{
	const struct rte_rdma_gid_attr *entry;
	union rte_rdma_gid gid;

	assert_int_equal(rte_rdma_gid_parse(text, &gid), 0);
	entry = rte_rdma_find_gid(host->dev_id, &gid, RTE_RDMA_GID_TYPE_ROCE_V2, NULL);
	if (entry == NULL)
		return false;
	*found = *entry;
	rte_rdma_put_gid_attr(entry);
	return true;
}

static void
addresses_reach_the_cache(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct rte_rdma_gid_attr entry = {0};
	unsigned int events;

	assert_false(has_address(&net->a, "198.51.100.7", &entry));
	finish(start("ip address add 198.51.100.7/25 dev eth0"));
	test_until(net, has_address(&net->a, "198.51.100.7", &entry) &&
				test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL) > 0);
	assert_int_equal(entry.prefix_len, 96 + 25);
	assert_int_equal(entry.netdev.vlan_id, RTE_RDMA_NO_VLAN);
	assert_int_not_equal(entry.netdev.ifindex, 0);
	events = test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL);
	finish(start("ip address delete 198.51.100.7/25 dev eth0"));
	test_until(net, !has_address(&net->a, "198.51.100.7", &entry) &&
				test_events(&net->a, RTE_RDMA_EVENT_GID_CHANGE, NULL) > events);
	test_net_close(net);
}

struct traffic {
	struct test_end *end;
	uint64_t posted, completed, failed;
};

/* Keep the queue full until a request fails; each must complete once, and in order. */
static void
step_traffic(struct traffic *traffic)
{
	struct rte_rdma_sge sge = test_sge(traffic->end, 0, 1024);
	struct rte_rdma_send_wr wr = test_wr(traffic->end, RTE_RDMA_WR_RDMA_WRITE, &sge);
	struct rte_rdma_wc wc;

	while (traffic->failed == 0 && traffic->posted - traffic->completed < DEPTH) {
		wr.wr_id = traffic->posted++;
		test_post(traffic->end, &wr);
	}
	while (rte_rdma_poll_cq_burst(traffic->end->send_cq, &wc, 1) == 1) {
		assert_int_equal(wc.wr_id, traffic->completed++);
		if (traffic->failed > 0)
			assert_int_equal(wc.status, RTE_RDMA_WC_WR_FLUSH_ERR);
		traffic->failed += wc.status != RTE_RDMA_WC_SUCCESS;
	}
	usleep(1000);
}

static bool
has_ended(struct traffic *traffic)
{
	step_traffic(traffic);
	return traffic->failed > 0 && traffic->completed == traffic->posted;
}

static struct traffic
start_traffic(struct test_net *net)
{
	struct traffic traffic = {test_end_new(&net->a, RTE_RDMA_QPT_RC, 1024, NULL)};

	traffic.end->attr.timeout = 16;
	traffic.end->attr.retry_cnt = 3;
	test_connect(traffic.end, test_end_new(&net->b, RTE_RDMA_QPT_RC, 1024, NULL));
	test_until(net, (step_traffic(&traffic), traffic.completed > 2 * DEPTH));
	assert_int_equal(traffic.failed, 0);
	test_post_recv(traffic.end, 77, 0, 64);
	return traffic;
}

static enum rte_rdma_port_state
port_state(const struct test_host *host)
{
	enum rte_rdma_port_state state;

	assert_int_equal(rte_rdma_get_cached_port_state(host->dev_id, host->port, &state), 0);
	return state;
}

static void
a_link_that_goes_down_flushes_the_work(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct traffic traffic = start_traffic(net);
	/* Traffic to an own address takes lo, so that goes down too. */
	pid_t pid = start("echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down && "
			  "ip link set eth0 down && ip link set lo down");

	test_until(net, has_ended(&traffic));
	finish(pid);
	assert_int_equal(test_received(traffic.end, WR_FLUSH_ERR).wr_id, 77);
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_PORT_ERR, NULL) > 0);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_DOWN);
	finish(start("ip link set lo up && ip link set eth0 up"));
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_PORT_ACTIVE, NULL) > 0);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_ACTIVE);
	test_net_close(net);
}

static void
a_deleted_device_flushes_the_work(void **state __rte_unused)
{
	struct test_net *net = test_net_from_environment();
	struct traffic traffic = start_traffic(net);
	char command[128];
	pid_t pid;

	snprintf(command, sizeof(command), "rdma link delete %s", ibdev);
	pid = start(command);
	test_until(net, has_ended(&traffic));
	assert_int_equal(test_received(traffic.end, WR_FLUSH_ERR).wr_id, 77);
	test_until(net, test_events(&net->a, RTE_RDMA_EVENT_DEVICE_FATAL, NULL) == 1);
	assert_int_equal(port_state(&net->a), RTE_RDMA_PORT_DOWN);
	test_post_simple(traffic.end, RTE_RDMA_WR_SEND, 8);
	test_sent(traffic.end, WR_FLUSH_ERR);
	assert_true(test_stays_empty(net, traffic.end->send_cq));
	/* The kernel waits for this. */
	test_net_close(net);
	finish(pid);
}

int
main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_reach_the_cache),
		cmocka_unit_test(a_link_that_goes_down_flushes_the_work),
		cmocka_unit_test(a_deleted_device_flushes_the_work),
	};

	if (argc != 2 || getenv("RDMADEV_TEST_DEVICE") == NULL) {
		fprintf(stderr, "usage: RDMADEV_TEST_DEVICE=DEVARGS %s IBDEV-TO-DELETE\n", argv[0]);
		return EXIT_FAILURE;
	}
	ibdev = argv[1];
	test_eal_start(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
