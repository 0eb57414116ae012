/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef IB_GSI_H
#define IB_GSI_H

/* QP1 as a plain datagram service. A datagram may be lost: the protocol above repeats it. */

#include <rte_rdmadev.h>

struct ib_gsi;

struct ib_gsi_user {
	/* `path` leads back to the sender. False leaves later datagrams for the next poll. */
	bool (*receive)(void *arg, const void *mad, const struct rte_rdma_ah_attr *path,
			uint16_t pkey_index);
	/* After ib_gsi_arm(), from any thread. */
	void (*wake)(void *arg);
	void *arg;
	uint64_t *sent;
	uint64_t *dropped;
};

int ib_gsi_open(uint16_t dev_id, uint8_t port, const struct ib_gsi_user *user,
		struct ib_gsi **result);
/* Gives the datagrams that wait a last chance to leave. */
void ib_gsi_close(struct ib_gsi *gsi);
/* What strangers can provoke is `expendable`, and gets little of the room for waiting. */
void ib_gsi_send(struct ib_gsi *gsi, const void *mad, const struct rte_rdma_ah_attr *path,
		 uint16_t pkey_index, bool expendable);
void ib_gsi_poll(struct ib_gsi *gsi);
uint64_t ib_gsi_deadline(const struct ib_gsi *gsi);
int ib_gsi_arm(struct ib_gsi *gsi);

#endif /* IB_GSI_H */
