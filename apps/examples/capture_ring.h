/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CAPTURE_RING_H
#define CAPTURE_RING_H

/* The writer of a remote ring of packets. It polls no engine: its caller's loop does. */

#include <rte_rdma_cm.h>

struct capture_ring {
	struct rte_rdma_cm_channel *channel;
	struct rte_rdma_cq *cq;
	struct rte_rdma_qp *qp;
	struct rte_rdma_mr *credit_mr;
	uint64_t addr;
	uint32_t rkey;
	uint32_t size; /* 0 until connected */
	uint32_t head;
	uint32_t credit; /* big-endian; the sink writes it */
	uint32_t outstanding;
	uint64_t captured, dropped;
	const char *failure; /* why the connection has ended, or NULL */
};

/* Begin to connect to a sink. Closing the device frees the rest. Returns 0 or a negative errno. */
int capture_ring_open(struct capture_ring *ring, uint16_t dev, const char *sink);

/* Serve the connection and take completions. Returns false once it has ended. */
bool capture_ring_poll(struct capture_ring *ring);

/* Take these packets. Those for which the ring has no room are counted and freed. */
void capture_ring_write(struct capture_ring *ring, struct rte_mbuf **packets, uint16_t n);

/* Disconnect. */
void capture_ring_close(struct capture_ring *ring);

#endif /* CAPTURE_RING_H */
