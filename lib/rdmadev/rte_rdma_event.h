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

/** What happened. It concerns a port unless its name or comment says otherwise. */
enum rte_rdma_event_type {
	RTE_RDMA_EVENT_CQ_ERR, /**< It overran. */
	/** It failed and could not say so in a completion. */
	RTE_RDMA_EVENT_QP_FATAL,
	RTE_RDMA_EVENT_QP_REQ_ERR,	    /**< The peer sent an invalid request. */
	RTE_RDMA_EVENT_QP_ACCESS_ERR,	    /**< The peer broke a key's bounds or rights. */
	RTE_RDMA_EVENT_COMM_EST,	    /**< A QP in RTR had its first packet. */
	RTE_RDMA_EVENT_SQ_DRAINED,	    /**< A QP in SQD has nothing under way. */
	RTE_RDMA_EVENT_PATH_MIG,	    /**< A QP took its alternate path. */
	RTE_RDMA_EVENT_PATH_MIG_ERR,	    /**< A QP refused the peer's migration. */
	RTE_RDMA_EVENT_DEVICE_FATAL,	    /**< The device can only be closed. */
	RTE_RDMA_EVENT_PORT_ACTIVE,	    /**< It came up. */
	RTE_RDMA_EVENT_PORT_ERR,	    /**< It went down. */
	RTE_RDMA_EVENT_LID_CHANGE,	    /**< Its LID or LMC changed. */
	RTE_RDMA_EVENT_PKEY_CHANGE,	    /**< Its P_Key table changed. */
	RTE_RDMA_EVENT_SM_CHANGE,	    /**< It has another subnet manager. */
	RTE_RDMA_EVENT_SRQ_ERR,		    /**< It failed. */
	RTE_RDMA_EVENT_SRQ_LIMIT_REACHED,   /**< It fell below its limit. */
	RTE_RDMA_EVENT_QP_LAST_WQE_REACHED, /**< A failed QP takes no more from its SRQ. */
	RTE_RDMA_EVENT_CLIENT_REREGISTER,   /**< The subnet manager forgot its clients. */
	RTE_RDMA_EVENT_GID_CHANGE,	    /**< Its GID table changed. */
	RTE_RDMA_EVENT_WQ_FATAL,	    /**< A hardware work queue failed. */
	/** The device is about to close; its objects are still valid. Never queued. */
	RTE_RDMA_EVENT_DEVICE_CLOSING = 32,
};

/** An event; its size is final. */
struct rte_rdma_event {
	union {
		struct rte_rdma_cq *cq;	  /**< For CQ_ERR. */
		struct rte_rdma_qp *qp;	  /**< For a QP's event; NULL for a port's. */
		struct rte_rdma_srq *srq; /**< For an SRQ's event. */
	} element;			  /**< What it concerns. */
	void *context;			  /**< The element's user handle. */
	uint32_t type;			  /**< enum rte_rdma_event_type. */
	uint16_t dev_id;		  /**< The device. */
	uint8_t port_num;		  /**< For a port's event. */
	uint8_t reserved[9];		  /**< Zero. */
};

/** A handler of events. `event` is valid during the call. */
typedef void (*rte_rdma_event_handler_t)(const struct rte_rdma_event *event, void *arg);

/**
 * Have a function called for each of a device's events. Handlers are called in the order of their
 * registration.
 *
 * @param dev_id The device.
 * @param handler The function.
 * @param arg Passed to it.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EEXIST: It is registered with this argument.
 *   - ENOMEM: There is no memory.
 */
int rte_rdma_register_event_handler(uint16_t dev_id, rte_rdma_event_handler_t handler, void *arg);

/**
 * Remove a handler. If another thread is inside it, this waits for it to return.
 *
 * @param dev_id The device.
 * @param handler The function.
 * @param arg As registered.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - ENOENT: It is not registered with this argument.
 */
int rte_rdma_unregister_event_handler(uint16_t dev_id, rte_rdma_event_handler_t handler, void *arg);

/**
 * Get a descriptor that is readable while events wait. From the first call on, events are queued as
 * well as handled. Wait on it only: the library reads and closes it.
 *
 * @param dev_id The device.
 * @return The descriptor, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EMFILE: The process has no free descriptor.
 */
int rte_rdma_event_fd(uint16_t dev_id);

/**
 * Take the oldest queued event. Destroying an object removes its events, and none needs an
 * acknowledgement.
 *
 * @param dev_id The device.
 * @param[out] event The event.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EAGAIN: None waits.
 */
int rte_rdma_get_event(uint16_t dev_id, struct rte_rdma_event *event);

/**
 * Name an event type.
 *
 * @param type The type.
 * @return A constant such as "PORT_ACTIVE", or "UNKNOWN".
 */
const char *rte_rdma_event_str(enum rte_rdma_event_type type);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_EVENT_H */
