/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_RAW_SEND_H
#define SOFT_RAW_SEND_H

/**
 * @file
 * From a raw packet QP's send queue to the link. A WQE is a frame, and takes one PSN.
 */

#include "raw/steering.h"

/** Give a QP a turn. @return What is left of the budget; with none it gets another. */
int soft_raw_run(struct soft_qp *qp, const struct soft_steering *steering, int budget);

#endif /* SOFT_RAW_SEND_H */
