/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_REQUESTER_H
#define SOFT_ROCE_REQUESTER_H

/**
 * @file
 * Request packets of the connected transports. A packet is derived from its PSN alone, so sending,
 * resending and resuming after a full port are the same thing.
 */

#include "roce/qp.h"

/** Give the requester a turn. @return What is left of the budget; with none it gets another. */
int soft_requester_run(struct soft_qp *qp, int budget);

#endif /* SOFT_ROCE_REQUESTER_H */
