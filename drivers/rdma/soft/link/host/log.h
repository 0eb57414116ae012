/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef SOFT_LINK_HOST_LOG_H
#define SOFT_LINK_HOST_LOG_H

#include <rte_log.h>

extern int host_logtype;

#define HOST_LOG(level, format, ...) \
	rte_log(RTE_LOG_##level, host_logtype, "net_host: " format "\n", ##__VA_ARGS__)

#endif /* SOFT_LINK_HOST_LOG_H */
