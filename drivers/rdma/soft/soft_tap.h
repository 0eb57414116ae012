/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_TAP_H
#define SOFT_TAP_H

/**
 * @file
 * What can be put between an engine and its link: injected faults and a capture file.
 * `dev->tap` is NULL, and none of the inside calls is made, unless an argument asks for one.
 */

#include "soft_link.h"

/** Most frames that soft_tap_output() returns beyond twice what it was given. */
#define SOFT_TAP_SLACK 16

int soft_tap_open(struct soft_dev *dev, const struct soft_args *args);
/** Only now is the capture file made or emptied, so that a refusal leaves it alone. */
int soft_tap_start(struct soft_dev *dev);
/** Free the frames that it holds, and finish the file. */
void soft_tap_close(struct soft_dev *dev);
/** Inside an engine: these frames have come from the link. */
void soft_tap_input(struct soft_engine *engine, struct rte_mbuf *const *frames, uint16_t n);
/**
 * Inside an engine, on each pass, also with no frame: edit in place the frames bound for the link.
 * While it holds one back it sets `engine->tap_holds`.
 * @return How many there are now.
 */
uint16_t soft_tap_output(struct soft_engine *engine, struct rte_mbuf **frames, uint16_t n);

#endif /* SOFT_TAP_H */
