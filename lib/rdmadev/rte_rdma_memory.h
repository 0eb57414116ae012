/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef RTE_RDMA_MEMORY_H
#define RTE_RDMA_MEMORY_H

/**
 * @file
 * Protection domains, memory regions and memory windows.
 */

#include <rte_rdma_types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rte_rdma_pd *rte_rdma_alloc_pd(uint16_t dev_id);
int rte_rdma_dealloc_pd(struct rte_rdma_pd *pd);
uint16_t rte_rdma_pd_dev_id(const struct rte_rdma_pd *pd);

enum rte_rdma_mr_flags {
	RTE_RDMA_MR_IOVA = 1 << 0, /**< Requests call the first byte `iova`, not `addr`. */
	RTE_RDMA_MR_RKEY = 1 << 1, /**< Use `rkey`; EEXIST if it is taken. */
};

/** A region. With ON_DEMAND, a NULL `addr` and a `length` of SIZE_MAX cover all memory. */
struct rte_rdma_mr_attr {
	uint32_t size;
	uint32_t flags; /**< enum rte_rdma_mr_flags. */
	void *addr;
	uint64_t length;
	uint64_t iova;
	uint32_t access; /**< enum rte_rdma_access. */
	uint32_t rkey;
	uint32_t lkey; /**< Set by a query. */
	uint32_t reserved;
};

enum rte_rdma_rereg_mask {
	RTE_RDMA_REREG_TRANSLATION = 1 << 0,
	RTE_RDMA_REREG_PD = 1 << 1,
	RTE_RDMA_REREG_ACCESS = 1 << 2,
};

/** Register any memory of the process. EFAULT if it is unmapped, or read-only and to be written. */
struct rte_rdma_mr *rte_rdma_reg_mr(struct rte_rdma_pd *pd, void *addr, size_t length,
				    uint32_t access);
struct rte_rdma_mr *rte_rdma_reg_mr_attr(struct rte_rdma_pd *pd,
					 const struct rte_rdma_mr_attr *attr);
/**
 * Register every object of a mempool. A pool that lies in several pieces may have a key for each:
 * ask rte_rdma_mr_lkey_at() and rte_rdma_mr_rkey_at().
 */
struct rte_rdma_mr *rte_rdma_reg_mempool(struct rte_rdma_pd *pd, struct rte_mempool *pool,
					 uint32_t access);
/** Change a region. Its keys may change; if the software HCA refuses, nothing does. */
int rte_rdma_rereg_mr(struct rte_rdma_mr *mr, uint32_t mask, struct rte_rdma_pd *pd,
		      const struct rte_rdma_mr_attr *attr);
int rte_rdma_query_mr(struct rte_rdma_mr *mr, struct rte_rdma_mr_attr *attr);
/** Once this returns the device touches no byte of the region. EBUSY while a window is bound. */
int rte_rdma_dereg_mr(struct rte_rdma_mr *mr);
uint32_t rte_rdma_mr_lkey(const struct rte_rdma_mr *mr);
uint32_t rte_rdma_mr_rkey(const struct rte_rdma_mr *mr);
#define RTE_RDMA_INVALID_KEY 0x100u /**< A key that is never issued. */
/** The key for this address, or RTE_RDMA_INVALID_KEY if the region does not hold it. */
uint32_t rte_rdma_mr_lkey_at(const struct rte_rdma_mr *mr, const void *addr);
uint32_t rte_rdma_mr_rkey_at(const struct rte_rdma_mr *mr, const void *addr);

enum rte_rdma_mw_type {
	RTE_RDMA_MW_TYPE_1 = 1,
	RTE_RDMA_MW_TYPE_2
};

/** A window is bound by posting RTE_RDMA_WR_BIND_MW. */
struct rte_rdma_mw *rte_rdma_alloc_mw(struct rte_rdma_pd *pd, enum rte_rdma_mw_type type);
int rte_rdma_dealloc_mw(struct rte_rdma_mw *mw);
/** The key that the window was allocated with. */
uint32_t rte_rdma_mw_rkey(const struct rte_rdma_mw *mw);

/** The key for a window's next bind. */
static inline uint32_t
rte_rdma_inc_rkey(uint32_t rkey)
{
	return (rkey & ~0xffu) | ((rkey + 1) & 0xffu);
}

#ifdef __cplusplus
}
#endif

#endif /* RTE_RDMA_MEMORY_H */
