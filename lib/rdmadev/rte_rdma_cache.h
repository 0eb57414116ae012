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

/** Which protocol an address is for. */
enum rte_rdma_gid_type {
	RTE_RDMA_GID_TYPE_IB,	   /**< InfiniBand, or iWARP. */
	RTE_RDMA_GID_TYPE_ROCE_V1, /**< Ethertype 0x8915. */
	RTE_RDMA_GID_TYPE_ROCE_V2, /**< UDP port 4791. */
};

/** The network device of a GID. */
struct rte_rdma_netdev {
	uint16_t ethdev_port; /**< Or RTE_RDMA_NO_ETHDEV. */
	uint16_t vlan_id;     /**< Or RTE_RDMA_NO_VLAN. */
	uint32_t ifindex;     /**< Of a kernel interface, or 0. */
};

/** An entry of a GID table. Only the library allocates one; it never changes while held. */
struct rte_rdma_gid_attr {
	union rte_rdma_gid gid;	       /**< The address. */
	struct rte_rdma_netdev netdev; /**< Where it lives. */
	uint16_t dev_id;	       /**< Its device. */
	uint16_t index;		       /**< Its place in the table. */
	uint8_t port_num;	       /**< Its port. */
	uint8_t gid_type;	       /**< enum rte_rdma_gid_type. */
	/** Of the link, out of 128 bits also for IPv4; 0 if unknown. */
	uint8_t prefix_len;
};

/** An address to add. */
struct rte_rdma_gid_conf {
	uint32_t size;		/**< Set by RTE_RDMA_INIT. */
	uint16_t index;		/**< Or RTE_RDMA_GID_INDEX_ANY. */
	uint16_t vlan_id;	/**< 0 or RTE_RDMA_NO_VLAN for none. */
	union rte_rdma_gid gid; /**< A unicast address. */
	uint32_t ifindex;	/**< Of a kernel interface, or 0. */
	uint8_t gid_type;	/**< enum rte_rdma_gid_type. */
	uint8_t prefix_len;	/**< As in struct rte_rdma_gid_attr. */
	uint8_t reserved[2];	/**< Zero. */
};

/** Whether an entry will do. `attr` is valid during the call. */
typedef bool (*rte_rdma_gid_filter_t)(const struct rte_rdma_gid_attr *attr, void *arg);

/**
 * Read an entry of a GID table.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param index The entry.
 * @param[out] gid Its address; zero if it is empty.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port or the index does not exist.
 *   - ENOENT: The entry is empty.
 */
int rte_rdma_query_gid(uint16_t dev_id, uint8_t port, uint16_t index, union rte_rdma_gid *gid);

/**
 * Find an address on any port.
 *
 * @param dev_id The device.
 * @param gid The address.
 * @param type Its type.
 * @param netdev The network device to match in all its members, or NULL for any.
 * @return The first such entry, held, or NULL with rte_errno set:
 *   - ENODEV: No device has this id.
 *   - ENOENT: There is none.
 */
const struct rte_rdma_gid_attr *rte_rdma_find_gid(uint16_t dev_id, const union rte_rdma_gid *gid,
						  enum rte_rdma_gid_type type,
						  const struct rte_rdma_netdev *netdev);

/**
 * Find an address on one port.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param gid The address.
 * @param type Its type.
 * @param netdev The network device to match in all its members, or NULL for any.
 * @return The first such entry, held, or NULL with rte_errno set:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 *   - ENOENT: There is none.
 */
const struct rte_rdma_gid_attr *rte_rdma_find_gid_by_port(uint16_t dev_id, uint8_t port,
							  const union rte_rdma_gid *gid,
							  enum rte_rdma_gid_type type,
							  const struct rte_rdma_netdev *netdev);

/**
 * Find an address on one port, by a test of the caller's.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param gid The address.
 * @param filter Asked about each entry with that address; NULL accepts any.
 * @param arg Passed to it.
 * @return The first entry accepted, held, or NULL with rte_errno set:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 *   - ENOENT: There is none.
 */
const struct rte_rdma_gid_attr *rte_rdma_find_gid_by_filter(uint16_t dev_id, uint8_t port,
							    const union rte_rdma_gid *gid,
							    rte_rdma_gid_filter_t filter,
							    void *arg);

/**
 * Choose the source for a destination: by the device's routes, or else RoCE v2 if the port has it,
 * of the same family, on the same link if possible, and not link-local for a routed peer. Unlike
 * the other readers it may take the control lock.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param dgid The destination.
 * @return The entry, held, or NULL with rte_errno set:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 *   - ENOENT: No entry can reach it.
 */
const struct rte_rdma_gid_attr *rte_rdma_select_gid(uint16_t dev_id, uint8_t port,
						    const union rte_rdma_gid *dgid);

/**
 * Take an entry by its index.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param index The entry.
 * @return The entry, held, or NULL with rte_errno set:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port or the index does not exist.
 *   - ENOENT: The entry is empty.
 */
const struct rte_rdma_gid_attr *rte_rdma_get_gid_attr(uint16_t dev_id, uint8_t port,
						      uint16_t index);

/**
 * Take one more hold. A deleted entry leaves lookups at once, but stays valid, and
 * rte_rdma_add_gid() leaves its slot unused, until the last hold is put.
 *
 * @param attr An entry that the caller holds, or NULL.
 */
void rte_rdma_hold_gid_attr(const struct rte_rdma_gid_attr *attr);

/**
 * Release a hold, also after the device has closed.
 *
 * @param attr An entry that the caller holds, or NULL.
 */
void rte_rdma_put_gid_attr(const struct rte_rdma_gid_attr *attr);

/**
 * Tell whether an address is unset.
 *
 * @param gid The address.
 * @return Whether all 16 bytes are zero.
 */
bool rte_rdma_is_zero_gid(const union rte_rdma_gid *gid);

/**
 * Read an IPv4 or IPv6 address.
 *
 * @param text Spaces and square brackets around it are ignored.
 * @param[out] gid The address.
 * @return 0, or a negative errno:
 *   - EINVAL: It is neither.
 */
int rte_rdma_gid_parse(const char *text, union rte_rdma_gid *gid);

#define RTE_RDMA_GID_STRLEN 46 /**< Room for any GID as text. */

/**
 * Write an address as IPv4 or IPv6 text.
 *
 * @param gid The address.
 * @param[out] text Room for it.
 * @return `text`.
 */
const char *rte_rdma_gid_format(const union rte_rdma_gid *gid, char text[RTE_RDMA_GID_STRLEN]);

/**
 * Tell whether an address is IPv4.
 *
 * @param gid The address.
 * @return Whether it is an IPv4-mapped IPv6 address.
 */
bool rte_rdma_gid_is_ipv4(const union rte_rdma_gid *gid);

/**
 * Tell whether an address names a group.
 *
 * @param gid The address.
 * @return Whether it lies in `ff00::/8` or `224.0.0.0/4`.
 */
bool rte_rdma_gid_is_multicast(const union rte_rdma_gid *gid);

/**
 * Tell whether no router forwards from an address.
 *
 * @param gid The address.
 * @return Whether it lies in `fe80::/10` or `169.254.0.0/16`.
 */
bool rte_rdma_gid_is_link_local(const union rte_rdma_gid *gid);

/**
 * Read an entry of a P_Key table.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param index The entry.
 * @param[out] pkey Its value; 0 if it is empty.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port or the index does not exist.
 */
int rte_rdma_get_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t index, uint16_t *pkey);

/**
 * Find a partition. A full member wins over a limited one, wherever it stands.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param pkey Its low 15 bits are compared.
 * @param[out] index The entry.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 *   - ENOENT: The port is no member.
 */
int rte_rdma_find_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t pkey, uint16_t *index);

/**
 * Find a P_Key.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param pkey All 16 bits are compared.
 * @param[out] index The entry.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 *   - ENOENT: There is none.
 */
int rte_rdma_find_exact_cached_pkey(uint16_t dev_id, uint8_t port, uint16_t pkey, uint16_t *index);

/**
 * Read a port's LID mask control.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param[out] lmc How many low bits of a LID select a path.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 */
int rte_rdma_get_cached_lmc(uint16_t dev_id, uint8_t port, uint8_t *lmc);

/**
 * Read a port's state.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param[out] state The state.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: The port does not exist.
 */
int rte_rdma_get_cached_port_state(uint16_t dev_id, uint8_t port, enum rte_rdma_port_state *state);

/**
 * Add an address and raise GID_CHANGE.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param conf The address.
 * @return Its index, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EEXIST: The address or the index is in use.
 *   - EBUSY: A deleted entry at that index is still held.
 *   - ENOSPC: The table is full.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - E2BIG: The structure sets members of a later release.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_add_gid(uint16_t dev_id, uint8_t port, const struct rte_rdma_gid_conf *conf);

/**
 * Remove an address and raise GID_CHANGE. No other entry moves.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param index The entry.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - ENOENT: The entry is empty.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_del_gid(uint16_t dev_id, uint8_t port, uint16_t index);

/**
 * Set an entry of the P_Key table and raise PKEY_CHANGE. QPs that name it follow.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param index The entry.
 * @param pkey The P_Key, with bit 15 for a full member; 0 clears the entry.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_set_pkey(uint16_t dev_id, uint8_t port, uint16_t index, uint16_t pkey);

/**
 * Add, replace or remove a permanent neighbour. Existing QPs and handles follow.
 *
 * @param dev_id The device.
 * @param port The port's number.
 * @param gid Its address.
 * @param mac Its six bytes, or NULL to remove it.
 * @return 0, or a negative errno:
 *   - ENODEV: No device has this id.
 *   - EINVAL: An argument is wrong; the log names it.
 *   - ENOTSUP: The device lacks this.
 */
int rte_rdma_set_neighbour(uint16_t dev_id, uint8_t port, const union rte_rdma_gid *gid,
			   const uint8_t *mac);

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_CACHE_H */
