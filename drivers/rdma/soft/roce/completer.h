/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_COMPLETER_H
#define SOFT_ROCE_COMPLETER_H

/**
 * @file
 * The requester's side of ACKs, NAKs and responses.
 */

#include "roce/qp.h"

/** The soft_handler for all of them. */
struct soft_packet *soft_completer_receive(struct soft_qp *qp, struct soft_packet *packet);
/** Hold a response before its check, if it directly follows those that are held. */
bool soft_completer_holds_unchecked(struct soft_qp *qp, struct soft_packet *packet);

#endif /* SOFT_ROCE_COMPLETER_H */
