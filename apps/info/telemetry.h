/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef INFO_TELEMETRY_H
#define INFO_TELEMETRY_H

/* A client of DPDK's telemetry socket, whose replies are flat JSON objects and lists. */

#include <stdbool.h>
#include <stdint.h>

#define TELEMETRY_REPLY_MAX 65536
#define TELEMETRY_TEXT_MAX 128

struct telemetry {
	int fd;
	uint64_t pid;
	const char *cursor; /* In `reply`. */
	char reply[TELEMETRY_REPLY_MAX];
};

/* A member of an object, or an element of a list, which has no name. */
struct telemetry_item {
	char name[TELEMETRY_TEXT_MAX];
	char text[TELEMETRY_TEXT_MAX];
	uint64_t number;
};

/*
 * Connect to the socket at `path`, or if that is NULL to this user's one process that has RDMA
 * devices; `pid` narrows the search unless it is 0. A failure has been explained on stderr.
 */
bool telemetry_find(struct telemetry *client, const char *path, uint64_t pid);
/* 0, -ENOENT if the reply is null, or another negative errno if the process does not answer. */
int telemetry_ask(struct telemetry *client, const char *command, unsigned int parameter);
/* Take the next item of the reply. */
bool telemetry_next(struct telemetry *client, struct telemetry_item *item);

#endif /* INFO_TELEMETRY_H */
