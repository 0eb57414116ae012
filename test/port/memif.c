/* SPDX-License-Identifier: BSD-3-Clause */

/* A device on a memif port, whose peer leaves while a burst is under way. */

#include "port_tests.h"

#ifdef RDMADEV_HAVE_SDK

#include <unistd.h>

#include <ethdev_driver.h>
#include <rte_bus_vdev.h>

#define QUEUES 2
#define GRACE_STEPS 100 /* Of a millisecond: time for the driver to disconnect, if it can. */

static uint16_t ours, theirs;
static bool disconnected_in_burst, peer_must_leave;
static eth_tx_burst_t drivers_burst;

static bool
is_up(uint16_t port)
{
	struct rte_eth_link link;

	return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

static uint16_t
make_port(const char *name, const char *role, const char *address)
{
	char arguments[128];
	uint16_t port;

	snprintf(arguments, sizeof(arguments), "role=%s,rsize=6,socket=/rdmadev-test-%s-%d", role,
		 address, getpid());
	assert_int_equal(rte_vdev_init(name, arguments), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name(name, &port), 0);
	return port;
}

/* It stands for the first part of the driver's transmit burst. */
static uint16_t
let_the_peer_leave(void *queue, struct rte_mbuf **frames, uint16_t n)
{
	if (peer_must_leave) {
		peer_must_leave = false;
		rte_eth_dev_stop(theirs);
		for (unsigned int i = 0; i < GRACE_STEPS && is_up(ours); i++)
			usleep(1000);
		disconnected_in_burst = !is_up(ours);
	}
	return drivers_burst(queue, frames, n);
}

static void
lose_a_peer(struct test_net *net, uint16_t queue)
{
	struct rte_rdma_qp_init_attr init = {.flags = RTE_RDMA_QP_ON_ENGINE, .engine = queue};
	struct test_end *end = test_end_new(&net->a, RTE_RDMA_QPT_UC, 64, &init);

	test_introduce(end, test_end_new(&net->a, RTE_RDMA_QPT_UC, 64, NULL));
	end->attr.ah_attr.ah_flags |= RTE_RDMA_AH_DMAC;
	end->attr.ah_attr.dmac[0] = 2;
	end->attr.ah_attr.grh.dgid.raw[15]++;
	test_ready(end, RTE_RDMA_QPS_RTS);
	test_until(net, is_up(ours) && is_up(theirs));
	peer_must_leave = true;
	test_post_simple(end, RTE_RDMA_WR_RDMA_WRITE, 64);
	test_until(net, !peer_must_leave && !is_up(ours));
	assert_false(disconnected_in_burst);
}

static void
survive_as(const char *role)
{
	const bool serves = strcmp(role, "server") == 0;
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create(role, 63, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
	char device[64];
	struct test_net *net;

	/* The driver never closes a listener, so an address serves once. */
	*(serves ? &ours : &theirs) = make_port("net_memif_server", "server", role);
	*(serves ? &theirs : &ours) = make_port("net_memif_client", "client", role);
	drivers_burst = rte_eth_devices[ours].tx_pkt_burst;
	rte_eth_devices[ours].tx_pkt_burst = let_the_peer_leave;
	assert_int_equal(rte_eth_dev_configure(theirs, QUEUES, QUEUES, &(struct rte_eth_conf){0}),
			 0);
	for (uint16_t i = 0; i < QUEUES; i++) {
		assert_int_equal(rte_eth_rx_queue_setup(theirs, i, 64, 0, NULL, pool), 0);
		assert_int_equal(rte_eth_tx_queue_setup(theirs, i, 64, 0, NULL), 0);
	}
	if (!serves)
		assert_int_equal(rte_eth_dev_start(theirs), 0);
	snprintf(device, sizeof(device), "rdma_soft_m,port=%u,ip=192.0.2.1,queues=%u", ours,
		 QUEUES);
	net = test_net_of(device, NULL);
	/* A server takes one client after another. */
	for (uint16_t queue = serves ? 0 : 1; queue < QUEUES; queue++) {
		assert_int_equal(rte_eth_dev_start(theirs), 0);
		lose_a_peer(net, queue);
	}
	test_net_close(net);
	assert_int_equal(rte_vdev_uninit("net_memif_client"), 0);
	assert_int_equal(rte_vdev_uninit("net_memif_server"), 0);
	rte_mempool_free(pool);
}

#else

static void
survive_as(const char *role __rte_unused)
{
	test_skip("built without the driver SDK");
}

#endif /* RDMADEV_HAVE_SDK */

static void
a_memif_server_disconnects_between_bursts(void **state __rte_unused)
{
	survive_as("server");
}

static void
a_memif_client_disconnects_between_bursts(void **state __rte_unused)
{
	survive_as("client");
}

int
run_memif_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_memif_server_disconnects_between_bursts),
		cmocka_unit_test(a_memif_client_disconnects_between_bursts),
	};

	return cmocka_run_group_tests_name("memif", tests, NULL, NULL);
}
