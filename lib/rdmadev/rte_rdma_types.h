/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_TYPES_H
#define RTE_RDMA_TYPES_H

/**
 * @file
 * Handles, addresses and enumerations that the whole API shares. Values are those of libibverbs.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_mbuf;
struct rte_mempool;

struct rte_rdma_pd;	/**< Protection domain. */
struct rte_rdma_mr;	/**< Memory region. */
struct rte_rdma_mw;	/**< Memory window. */
struct rte_rdma_cq;	/**< Completion queue. */
struct rte_rdma_srq;	/**< Shared receive queue. */
struct rte_rdma_qp;	/**< Queue pair. */
struct rte_rdma_ah;	/**< Address handle. */
struct rte_rdma_xrcd;	/**< XRC domain. */
struct rte_rdma_engine; /**< What one lcore polls to make a device progress. */

/**
 * Initialiser for a control structure, whose first member tells the library which release of it
 * the program knows: `struct rte_rdma_cq_attr attr = RTE_RDMA_INIT(attr, .cqe = 256);`
 */
#define RTE_RDMA_INIT(variable, ...)                  \
	{                                             \
		.size = sizeof(variable), __VA_ARGS__ \
	}

#define RTE_RDMA_NAME_MAX 64		 /**< Size of a name, with its terminator. */
#define RTE_RDMA_MULTICAST_QPN 0xffffffu /**< Destination QP of a multicast datagram. */
#define RTE_RDMA_QP1_QKEY 0x80010000u	 /**< Q_Key of QP1. */
#define RTE_RDMA_QKEY_OF_QP 0x80000000u	 /**< In a send's Q_Key: use the QP's own. */
#define RTE_RDMA_DEFAULT_PKEY 0xffffu	 /**< Full member of the default partition. */
#define RTE_RDMA_NO_VLAN 0xffffu	 /**< VLAN id of untagged traffic. */
#define RTE_RDMA_NO_ETHDEV 0xffffu	 /**< Port id where there is no ethdev. */
#define RTE_RDMA_GID_INDEX_ANY 0xffffu	 /**< Let the library choose the index. */

/** A global identifier. An IPv4 address is held as an IPv4-mapped IPv6 address. */
union rte_rdma_gid {
	uint8_t raw[16]; /**< In network order. */
	struct {
		uint64_t subnet_prefix; /**< Big-endian. */
		uint64_t interface_id;	/**< Big-endian. */
	} global;
};

/** The global route header, big-endian. Over IPv4 its last 20 bytes are the IP header. */
struct rte_rdma_grh {
	uint32_t version_tclass_flow; /**< 4, 8 and 20 bits. */
	uint16_t paylen;	      /**< Bytes after this header. */
	uint8_t next_hdr;	      /**< 0x1b, or UDP's 17 over RoCE v2. */
	uint8_t hop_limit;	      /**< What is left of it. */
	union rte_rdma_gid sgid;      /**< The sender. */
	union rte_rdma_gid dgid;      /**< The receiver or the group. */
};

/** Path MTU. */
enum rte_rdma_mtu {
	RTE_RDMA_MTU_256 = 1,
	RTE_RDMA_MTU_512,
	RTE_RDMA_MTU_1024,
	RTE_RDMA_MTU_2048,
	RTE_RDMA_MTU_4096,
};

/**
 * Convert a path MTU.
 *
 * @param mtu The MTU.
 * @return The bytes of payload that a packet holds.
 */
static inline uint32_t
rte_rdma_mtu_bytes(enum rte_rdma_mtu mtu)
{
	return 128u << mtu;
}

/** Rights of a region, a window or a QP. */
enum rte_rdma_access {
	RTE_RDMA_ACCESS_LOCAL_WRITE = 1 << 0,	/**< Receives, READs and atomics may land in it. */
	RTE_RDMA_ACCESS_REMOTE_WRITE = 1 << 1,	/**< A peer may WRITE. */
	RTE_RDMA_ACCESS_REMOTE_READ = 1 << 2,	/**< A peer may READ. */
	RTE_RDMA_ACCESS_REMOTE_ATOMIC = 1 << 3, /**< A peer may run atomics. */
	RTE_RDMA_ACCESS_MW_BIND = 1 << 4,	/**< Windows may be bound to it. */
	RTE_RDMA_ACCESS_ZERO_BASED = 1 << 5,	/**< Requests call the first byte 0. */
	/** The memory need not be mapped until it is used. */
	RTE_RDMA_ACCESS_ON_DEMAND = 1 << 6,
	RTE_RDMA_ACCESS_HUGETLB = 1 << 7,	    /**< A hint: it lies in huge pages. */
	RTE_RDMA_ACCESS_FLUSH_GLOBAL = 1 << 8,	    /**< A peer may FLUSH for visibility. */
	RTE_RDMA_ACCESS_FLUSH_PERSISTENT = 1 << 9,  /**< A peer may FLUSH for persistence. */
	RTE_RDMA_ACCESS_RELAXED_ORDERING = 1 << 20, /**< A hint: writes may be reordered. */
};

/** The header that carried a packet. */
enum rte_rdma_network {
	RTE_RDMA_NETWORK_IB,	  /**< InfiniBand. */
	RTE_RDMA_NETWORK_ROCE_V1, /**< A GRH over Ethernet. */
	RTE_RDMA_NETWORK_IPV4,	  /**< RoCE v2. */
	RTE_RDMA_NETWORK_IPV6,	  /**< RoCE v2. */
};

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_TYPES_H */
