/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TRAFFIC_H
#define TRAFFIC_H

/*
 * Random work on one end of an RC connection, and its checkers. They know nothing of the wire: each
 * request is applied, when posted, to a model of the peer's memory, which completions must match.
 */

#include "fabric.h"

#define TRAFFIC_DEPTH 16
#define TRAFFIC_MAX_MESSAGE 20000
#define TRAFFIC_REGION 32768
#define TRAFFIC_GUARD 64
#define TRAFFIC_MAX_REQUESTS 64

/* Registered bytes between two guards. */
struct traffic_memory {
	uint8_t *bytes;
	size_t size;
	struct rte_rdma_mr *mr;
	uint32_t key;
};

struct traffic_request {
	uint8_t opcode;
	bool signaled;
	bool forbidden; /* It reaches past the end of the region. */
	uint32_t offset, length;
	uint8_t *data; /* What is sent, or what is to come back. */
};

struct traffic_end {
	struct sim_host *host;
	struct traffic_end *peer;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	struct traffic_memory target, local, inbox;
	uint8_t *model; /* Of the peer's target. */
	bool takes_mbufs;
	bool ready;
	bool doomed; /* Its connection was interfered with, so errors are in order. */
	bool send_failed, recv_failed;
	uint32_t quota, posted, completed, succeeded;
	uint32_t receives_posted, receives_completed;
	uint32_t arrived; /* The peer's requests up to the last that completed a receive. */
	uint64_t receive_at;
	struct traffic_request requests[TRAFFIC_MAX_REQUESTS];
};

void traffic_open(struct traffic_end *end, struct sim_host *host, struct traffic_end *peer);
/* Check the completions that have come, and post some more. */
void traffic_run(struct traffic_end *end);
bool traffic_is_done(const struct traffic_end *end);
void traffic_deregister(struct traffic_memory *memory);
/* Check the memory at the end of the connection's life; both ends must still exist. */
void traffic_audit(const struct traffic_end *end);
void traffic_close(struct traffic_end *end);

#define traffic_require(end, condition)                                                            \
	do {                                                                                       \
		if (!(condition))                                                                  \
			fail_msg("seed %llu, host %u, %llu ns: %s",                                \
				 (unsigned long long)(end)->host->fabric->conf.seed,               \
				 (end)->host->index, (unsigned long long)(end)->host->fabric->now, \
				 #condition);                                                      \
	} while (0)

#endif /* TRAFFIC_H */
