/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef INFO_H
#define INFO_H

#include <stdbool.h>
#include <stdint.h>

struct watch_options {
	const char *socket; /* NULL to look for one. */
	uint64_t pid;	    /* 0 for whichever process has RDMA devices. */
	uint64_t count;	    /* Of reports; 0 for no end. */
	double interval;    /* In seconds. */
	bool json;
};

/* Each returns an exit status. */
int describe_devices(bool json);
int watch_process(const struct watch_options *options);

#endif /* INFO_H */
