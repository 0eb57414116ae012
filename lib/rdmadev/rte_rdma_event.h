/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_EVENT_H
#define RTE_RDMA_EVENT_H

/**
 * @file
 * Asynchronous events. Handlers run with no lock held and may make any control call.
 */

#include <rte_rdma_types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rte_rdma_event_type {
	RTE_RDMA_EVENT_CQ_ERR,
	RTE_RDMA_EVENT_QP_FATAL,
	RTE_RDMA_EVENT_QP_REQ_ERR,
	RTE_RDMA_EVENT_QP_ACCESS_ERR,
	RTE_RDMA_EVENT_COMM_EST,
	RTE_RDMA_EVENT_SQ_DRAINED,
	RTE_RDMA_EVENT_PATH_MIG,
	RTE_RDMA_EVENT_PATH_MIG_ERR,
	RTE_RDMA_EVENT_DEVICE_FATAL,
	RTE_RDMA_EVENT_PORT_ACTIVE,
	RTE_RDMA_EVENT_PORT_ERR,
	RTE_RDMA_EVENT_LID_CHANGE,
	RTE_RDMA_EVENT_PKEY_CHANGE,
	RTE_RDMA_EVENT_SM_CHANGE,
	RTE_RDMA_EVENT_SRQ_ERR,
	RTE_RDMA_EVENT_SRQ_LIMIT_REACHED,
	RTE_RDMA_EVENT_QP_LAST_WQE_REACHED,
	RTE_RDMA_EVENT_CLIENT_REREGISTER,
	RTE_RDMA_EVENT_GID_CHANGE,
	RTE_RDMA_EVENT_WQ_FATAL,
	/** The device is about to close; its objects are still valid. Never queued. */
	RTE_RDMA_EVENT_DEVICE_CLOSING = 32,
};

/** An event; its size is final. */
struct rte_rdma_event {
	union {
		struct rte_rdma_cq *cq;
		struct rte_rdma_qp *qp;
		struct rte_rdma_srq *srq;
	} element;
	void *context; /**< The element's user handle. */
	uint32_t type; /**< enum rte_rdma_event_type. */
	uint16_t dev_id;
	uint8_t port_num;
	uint8_t reserved[9];
};

typedef void (*rte_rdma_event_handler_t)(const struct rte_rdma_event *event, void *arg);

int rte_rdma_register_event_handler(uint16_t dev_id, rte_rdma_event_handler_t handler, void *arg);
int rte_rdma_unregister_event_handler(uint16_t dev_id, rte_rdma_event_handler_t handler, void *arg);
/** A descriptor that is readable while events wait. From the first call on, events are queued. */
int rte_rdma_event_fd(uint16_t dev_id);
/** Take a queued event, or get -EAGAIN. Destroying an object removes its events. */
int rte_rdma_get_event(uint16_t dev_id, struct rte_rdma_event *event);
const char *rte_rdma_event_str(enum rte_rdma_event_type type);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_EVENT_H */
