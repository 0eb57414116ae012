/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_CACHE_H
#define RTE_RDMA_CACHE_H

/**
 * @file
 * GID and P_Key tables, LMC and port state. Readers take no lock.
 */

#include <rte_rdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rte_rdma_gid_type {
	RTE_RDMA_GID_TYPE_IB,
	RTE_RDMA_GID_TYPE_ROCE_V1,
	RTE_RDMA_GID_TYPE_ROCE_V2
};

/** The network device of a GID. */
struct rte_rdma_netdev {
	uint16_t ethdev_port; /**< Or RTE_RDMA_NO_ETHDEV. */
	uint16_t vlan_id;     /**< Or RTE_RDMA_NO_VLAN. */
	uint32_t ifindex;     /**< Of a kernel interface, or 0. */
};

/** An entry of a GID table. Only the library allocates one; it never changes while held. */
struct rte_rdma_gid_attr {
	union rte_rdma_gid gid;
	struct rte_rdma_netdev netdev;
	uint16_t dev_id;
	uint16_t index;
	uint8_t port_num;
	uint8_t gid_type;   /**< enum rte_rdma_gid_type. */
	uint8_t prefix_len; /**< Of the link, out of 128 bits also for IPv4; 0 if unknown. */
};

/** An address to add. */
struct rte_rdma_gid_conf {
	uint32_t size;
	uint16_t index;	  /**< Or RTE_RDMA_GID_INDEX_ANY. */
	uint16_t vlan_id; /**< 0 or RTE_RDMA_NO_VLAN for none. */
	union rte_rdma_gid gid;
	uint32_t ifindex;
	uint8_t gid_type;
	uint8_t prefix_len; /**< As in struct rte_rdma_gid_attr. */
	uint8_t reserved[2];
};

typedef bool (*rte_rdma_gid_filter_t)(const struct rte_rdma_gid_attr *attr, void *arg);

int rte_rdma_query_gid(uint16_t dev_id, uint8_t port, uint16_t index, union rte_rdma_gid *gid);
const struct rte_rdma_gid_attr *rte_rdma_find_gid(uint16_t dev_id, const union rte_rdma_gid *gid,
						  enum rte_rdma_gid_type type,
						  const struct rte_rdma_netdev *netdev);
const struct rte_rdma_gid_attr *rte_rdma_find_gid_by_port(uint16_t dev_id, uint8_t port,
							  const union rte_rdma_gid *gid,
							  enum rte_rdma_gid_type type,
							  const struct rte_rdma_netdev *netdev);
const struct rte_rdma_gid_attr *rte_rdma_find_gid_by_filter(uint16_t dev_id, uint8_t port,
							    const union rte_rdma_gid *gid,
							    rte_rdma_gid_filter_t filter,
							    void *arg);
/** The entry best able to reach `dgid`, held. */
const struct rte_rdma_gid_attr *rte_rdma_select_gid(uint16_t dev_id, uint8_t port,
						    const union rte_rdma_gid *dgid);
const struct rte_rdma_gid_attr *rte_rdma_get_gid_attr(uint16_t dev_id, uint8_t port,
						      uint16_t index);
void rte_rdma_hold_gid_attr(const struct rte_rdma_gid_attr *attr);
void rte_rdma_put_gid_attr(const struct rte_rdma_gid_attr *attr);
bool rte_rdma_is_zero_gid(const union rte_rdma_gid *gid);

/** Read an IPv4 or IPv6 address. */
int rte_rdma_gid_parse(const char *text, union rte_rdma_gid *gid);
#define RTE_RDMA_GID_STRLEN 46 /**< Room for any GID as text. */
/** Write a GID as an IPv4 or IPv6 address, and return `text`. */
const char *rte_rdma_gid_format(const union rte_rdma_gid *gid, char text[RTE_RDMA_GID_STRLEN]);
bool rte_rdma_gid_is_ipv4(const union rte_rdma_gid *gid);
bool rte_rdma_gid_is_multicast(const union rte_rdma_gid *gid);
bool rte_rdma_gid_is_link_local(const union rte_rdma_gid *gid);

int rte_rdma_get_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t index, uint16_t *pkey);
int rte_rdma_find_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t pkey, uint16_t *index);
int rte_rdma_find_exact_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t pkey, uint16_t *index);
int rte_rdma_get_cached_lmc(uint16_t dev_id, uint8_t port, uint8_t *lmc);
int rte_rdma_get_cached_port_state(uint16_t dev_id, uint8_t port, enum rte_rdma_port_state *state);

/** Add an address and raise GID_CHANGE. @return Its index, or -errno. */
int rte_rdma_add_gid(uint16_t dev_id, uint8_t port, const struct rte_rdma_gid_conf *conf);
int rte_rdma_del_gid(uint16_t dev_id, uint8_t port, uint16_t index);
/** Set an entry of the P_Key table, or clear it with 0, and raise PKEY_CHANGE. */
int rte_rdma_set_pkey(uint16_t dev_id, uint8_t port, uint16_t index, uint16_t pkey);
/** Add or replace a permanent neighbour, or remove it if `mac` is NULL. */
int rte_rdma_set_neighbour(uint16_t dev_id, uint8_t port, const union rte_rdma_gid *gid,
			   const uint8_t *mac);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_CACHE_H */
