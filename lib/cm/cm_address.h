/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef CM_ADDRESS_H
#define CM_ADDRESS_H

/* Socket addresses. Inside, an IP address of either family is held as a GID is. */

#include <string.h>
#include <sys/socket.h>
#include <rte_rdma_cache.h>

struct cm_address {
	union rte_rdma_gid ip;
	uint16_t port;
};

/* 0 for an IPv4 or IPv6 address; else the refusal, which calls it `name`. */
int cm_check_sockaddr(const struct sockaddr *address, const char *name);
/* Returns the port. */
uint16_t cm_sockaddr_to_ip(const struct sockaddr *address, union rte_rdma_gid *ip);
/* `ifindex` becomes the scope of a link-local address. */
void cm_address_to_sockaddr(const struct cm_address *address, uint32_t ifindex,
			    struct sockaddr_storage *result);

union rte_rdma_gid cm_wildcard_ip(bool ipv4);
union rte_rdma_gid cm_loopback_ip(bool ipv4);
bool cm_is_wildcard(const union rte_rdma_gid *ip);
bool cm_is_loopback(const union rte_rdma_gid *ip);

static inline bool
cm_same_ip(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union rte_rdma_gid)) == 0;
}

#endif /* CM_ADDRESS_H */
