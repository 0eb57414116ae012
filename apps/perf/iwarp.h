/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef PERF_IWARP_H
#define PERF_IWARP_H

/*
 * What an end needs besides on iWARP. There only the connection manager connects QPs, a SEND that
 * finds no receive ends the connection, a completion does not prove delivery, and messages have
 * no immediate data.
 */

#include "end.h"

/* One for each flow, in registered memory. The counts are little-endian. */
struct perf_mailbox {
	uint64_t taken; /* The peer writes how many of our messages it is done with. */
	uint64_t outgoing;
};

struct perf_iwarp {
	/* iwarp_connect.c */
	struct rte_rdma_cm_channel *channel;
	uint32_t begun, established;

	/* iwarp_traffic.c */
	struct rte_rdma_mr *mr;
	struct perf_mailbox *mailboxes;
	struct perf_pace *paces;
	struct perf_numbered *by_number;
	uint32_t next_visit;
};

static inline bool
perf_is_iwarp(const struct perf_device *device)
{
	return device->info.node_type == RTE_RDMA_NODE_RNIC;
}

/* Whether the test is a stream whose messages use receives, so that the receiver must pace it. */
static inline bool
perf_iwarp_is_paced(const struct perf_end *end)
{
	const struct perf_test *test = &end->test;

	return perf_is_iwarp(end->device) && !test->latency &&
	       (test->op == PERF_SEND || (test->op == PERF_WRITE && test->verify));
}

/* The room that a paced flow needs in its send queue, and in the CQ, for requests of our own. */
static inline uint32_t
perf_iwarp_own_requests(const struct perf_end *end)
{
	if (!perf_iwarp_is_paced(end))
		return 0;
	return 1 + (end->sends && end->test.op == PERF_WRITE ? end->test.depth : 0);
}

/* iwarp_connect.c */
/* Find an IP address of the device, and make it the `server` of both. */
int perf_iwarp_choose_server(struct perf_device *client, struct perf_device *server);
/* A server end starts to listen. */
int perf_iwarp_open(struct perf_end *end);
/* After perf_end_connect(), call this until it gives other than -EAGAIN. Any end may. */
int perf_iwarp_join(struct perf_end *end);

/* iwarp_traffic.c */
int perf_iwarp_create_mailboxes(struct perf_end *end);
void perf_iwarp_destroy_mailboxes(struct perf_end *end);
void perf_iwarp_adapt_requests(struct perf_end *end);
unsigned int perf_iwarp_receive(struct perf_end *end);
/* After traffic, wait until the end's WRITEs have landed. Any end may call it. */
void perf_iwarp_fence(struct perf_end *end);

#endif /* PERF_IWARP_H */
