/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RDMA_EVENT_H
#define RDMA_EVENT_H

/*
 * Events go from a raise, which only sets bits, to the one thread at a time that dispatches them:
 * to the handlers and, once it is open, to the queue behind the descriptor.
 */

#include <pthread.h>

#include "rte_rdmadev_driver.h"

struct rte_rdma_dev_core;
struct rdma_handler;
struct rdma_queued_event;

struct rdma_events {
	/* Atomic: any thread raises. */
	bool pending;
	bool ports_pending;
	bool refresh_owed;		/* A dispatcher found the control lock taken. */
	struct rte_rdma_object *raised; /* A stack; each holds a reference. */
	uint32_t port_bits[UINT8_MAX + 1];

	pthread_mutex_t lock; /* Guards the rest, and each object's `live` and `muted`. */
	pthread_cond_t handler_returned;
	bool closed;
	bool dispatching;
	pthread_t dispatcher;
	uint64_t calls; /* Odd while a handler runs. */
	const struct rte_rdma_object *running_for;
	uint64_t running_handler;
	uint64_t last_serial;
	TAILQ_HEAD(, rdma_handler) handlers;

	int fd;
	STAILQ_HEAD(, rdma_queued_event) queue;
	uint32_t queue_length;
	uint32_t queue_live; /* Those whose object has not been destroyed. */
};

void rdma_events_init(struct rdma_events *events);
void rdma_events_open(struct rte_rdma_dev_core *core);
/* Wait for a handler that another thread runs, deliver DEVICE_CLOSING, and then nothing more. */
void rdma_events_close(struct rte_rdma_dev_core *core);
/* Drop all that is left, once the driver can raise no more. */
void rdma_events_clear(struct rte_rdma_dev_core *core);
/* Called after the control lock is released. */
void rdma_events_after_unlock(struct rte_rdma_dev_core *core, bool raised);

/* Hold back an object's events, and wait for its handler if another thread runs one. */
void rdma_events_mute(struct rte_rdma_dev_core *core, struct rte_rdma_object *object);
void rdma_events_unmute(struct rte_rdma_dev_core *core, struct rte_rdma_object *object);
/* Mark an object dead, which withdraws its events. */
void rdma_events_withdraw(struct rte_rdma_dev_core *core, struct rte_rdma_object *object);

#endif /* RDMA_EVENT_H */
