/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef TEST_CM_EVENT_H
#define TEST_CM_EVENT_H

/* For the programs that link the connection manager. */

#include <rte_rdma_cm.h>

#include "test_harness.h"

/* Wait for the channel's next event, which must be of this type. */
#define test_cm_event(net, channel, type) test_cm_event_of(net, channel, RTE_RDMA_CM_EVENT_##type)

static inline struct rte_rdma_cm_event
test_cm_event_of(struct test_net *net, struct rte_rdma_cm_channel *channel,
		 enum rte_rdma_cm_event_type type)
{
	struct rte_rdma_cm_event event = RTE_RDMA_INIT(event);

	test_until(net, rte_rdma_cm_get_event(channel, &event) == 0);
	assert_string_equal(rte_rdma_cm_event_str(event.type), rte_rdma_cm_event_str(type));
	return event;
}

#endif /* TEST_CM_EVENT_H */
