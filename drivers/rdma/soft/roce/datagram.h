/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_DATAGRAM_H
#define SOFT_ROCE_DATAGRAM_H

/**
 * @file
 * Unreliable datagrams, those of QP1 and of multicast groups included.
 */

#include "roce/group.h"

struct soft_ah {
	struct wqe_ah wqe;
	struct soft_entry entry;
	uint64_t version; /**< Unique in the device, and new after a modify. */
	struct soft_route route;
	bool destroyed; /**< This is a copy, for the datagrams that were posted before. */
	bool named;	/**< By a posted datagram; only during a sweep. */
};

/** Give a QP a turn. @return What is left of the budget; with none it gets another. */
int soft_datagram_run(struct soft_qp *qp, int budget);
void soft_datagram_receive(struct soft_qp *qp, struct soft_packet *packet);
/** Deliver to this engine's members, and unless the packet has crossed, to the other engines. */
void soft_datagram_multicast(struct soft_transport *transport, const struct soft_group *group,
			     struct soft_packet *packet, bool crossed);
/** Reject a connection request for a QP1 that nobody has opened. */
void soft_datagram_refuse(struct soft_transport *transport, const struct soft_packet *packet);

#endif /* SOFT_ROCE_DATAGRAM_H */
