/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_FAULTS_H
#define SOFT_LINK_FAULTS_H

/**
 * @file
 * Loss, reordering, duplication and corruption, injected into the frames that an engine sends.
 */

#include "core/args.h"
#include "core/io.h"

/** Most frames that soft_faults_apply() returns beyond twice what it was given. */
#define SOFT_FAULTS_SLACK 16

struct soft_faults;

/** It leaves `*opened` alone if the arguments ask for no fault. */
int soft_faults_open(const struct soft_args *args, struct soft_faults **opened);
void soft_faults_close(struct soft_faults *faults);
/**
 * Edit in place the frames bound for the link. With none, it lets go of those that it holds.
 * @return How many there are now.
 */
uint16_t soft_faults_apply(struct soft_faults *faults, struct soft_io *io, struct rte_mbuf **frames,
			   uint16_t n);
/** Whether frames are held back to be overtaken, so that another call is due soon. */
bool soft_faults_hold_frames(const struct soft_faults *faults, const struct soft_io *io);

#endif /* SOFT_LINK_FAULTS_H */
