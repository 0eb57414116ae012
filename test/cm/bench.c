/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The cost of a connection, with 1,000 and with 10,000 of them open at once. One thread does the
 * work of both hosts: ids, QPs, five messages, and their destruction.
 */

#include <stdio.h>
#include <time.h>

#include "cm_tests.h"

#define FEW 1000
#define MANY 10000
#define ROUNDS 5
#define WINDOW 64 /* Handshakes under way. */

static struct test_end ends[2][MANY];
static unsigned int nb_requests, nb_established, nb_ended;

static void
attach(struct test_end *end, struct test_host *host, struct rte_rdma_cm_id *id)
{
	*end = (struct test_end){.host = host, .id = id, .qp = new_qp(host, RC, 4)};
	rte_rdma_cm_set_context(id, end);
	assert_ok(rte_rdma_cm_attach_qp(id, end->qp));
}

static void
serve_events(struct test_host *host)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	while (rte_rdma_cm_get_event(host->channel, &event) == 0) {
		switch (event.type) {
		case RTE_RDMA_CM_EVENT_ADDR_RESOLVED:
			assert_ok(rte_rdma_cm_resolve_route(event.id, 0));
			break;
		case RTE_RDMA_CM_EVENT_ROUTE_RESOLVED:
			attach(event.context, host, event.id);
			assert_ok(rte_rdma_cm_connect(event.id, NULL));
			break;
		case RTE_RDMA_CM_EVENT_CONNECT_REQUEST:
			attach(&ends[1][nb_requests++], host, event.id);
			assert_ok(rte_rdma_cm_accept(event.id, NULL));
			break;
		case RTE_RDMA_CM_EVENT_ESTABLISHED:
			nb_established++;
			break;
		default:
			assert_int_equal(event.type, RTE_RDMA_CM_EVENT_DISCONNECTED);
			destroy_end(event.context);
			nb_ended++;
		}
	}
}

static void
step(void)
{
	rig.now += 1000;
	rig_step();
	serve_events(&rig.client);
	serve_events(&rig.server);
}

static double
cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double
seconds_per_connection(unsigned int count)
{
	const struct sockaddr *server = address(rig.server.ipv4, RIG_PORT);
	double start = cpu_seconds();

	nb_requests = nb_established = nb_ended = 0;
	for (unsigned int next = 0; nb_established < 2 * count; step()) {
		for (; next < count && next - nb_established / 2 < WINDOW; next++) {
			struct rte_rdma_cm_id *id = new_id(&rig.client, RC);

			rte_rdma_cm_set_context(id, &ends[0][next]);
			assert_ok(rte_rdma_cm_resolve_addr(id, NULL, server, 0));
		}
	}
	for (unsigned int next = 0; nb_ended < 2 * count; step())
		for (; next < count && next - nb_ended / 2 < WINDOW; next++)
			assert_ok(rte_rdma_cm_disconnect(ends[0][next].id));
	rig_advance(SECOND);

	double spent = cpu_seconds() - start;

	assert_int_equal(counter(&rig.client, "cm_endpoints"), 0);
	assert_int_equal(counter(&rig.server, "cm_endpoints"), 1);
	return spent / count;
}

int
main(void)
{
	double few = 1, many = 1;

	test_eal_start(512);
	rig_open(NULL);
	listen_on("0.0.0.0", RC, 0);
	for (int round = 0; round < ROUNDS; round++) {
		few = RTE_MIN(few, seconds_per_connection(FEW));
		many = RTE_MIN(many, seconds_per_connection(MANY));
	}
	printf("%6d connections: %5.1f us each, %6.0f a second\n", FEW, few * 1e6, 1 / few);
	printf("%6d connections: %5.1f us each, %6.0f a second\n", MANY, many * 1e6, 1 / many);
	printf("ratio %.2f, best of %d rounds each\n", many / few, ROUNDS);
	return rig_close(NULL);
}
