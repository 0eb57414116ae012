/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_DELAY_H
#define SOFT_RAW_DELAY_H

/**
 * @file
 * Leaving frames in the link while a QP with RTE_RDMA_QP_DELAY_DROP may have no room for them.
 */

#include "raw/steering.h"

/** After a delivery to such a QP. */
void soft_delay_note(const struct soft_steering *steering, const struct soft_qp *qp);
/** In each pass while `delays` is set. @return Whether to take no frames from the link. */
bool soft_delay_holds(const struct soft_steering *steering, const struct soft_transport *transport);

#endif /* SOFT_RAW_DELAY_H */
