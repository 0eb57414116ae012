/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_ROCE_RESPONDER_H
#define SOFT_ROCE_RESPONDER_H

/**
 * @file
 * Requests of the connected transports, put in sequence: those that come early are held, and those
 * that come again are acknowledged again.
 */

#include "roce/qp.h"

/** The soft_handler for all of them. */
struct soft_packet *soft_responder_receive(struct soft_qp *qp, struct soft_packet *packet);
/** Hold a request before its check, if it directly follows those that are held. */
bool soft_responder_holds_unchecked(struct soft_qp *qp, struct soft_packet *packet);
void soft_responder_expire(struct soft_qp *qp);

#endif /* SOFT_ROCE_RESPONDER_H */
