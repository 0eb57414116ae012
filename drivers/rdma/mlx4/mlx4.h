/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MLX4_H
#define MLX4_H

/**
 * @file
 * A ConnectX-3 whose rings we post to and poll ourselves. rdma-core makes and destroys them.
 */

#include <hca.h>
#include <wqe_queue.h>

#define MLX4_TABLE_BITS 12 /**< Of a queue's number, for each of two levels. */

struct mlx4_qp;

struct mlx4_dev {
	struct hca_dev hca;
	struct wqe_blueflame blueflame;
	bool no_blueflame;
	/** By the number in a CQE. An entry changes only while no CQE has its number. */
	struct mlx4_qp **qps[1 << MLX4_TABLE_BITS];
};

struct mlx4_cq {
	struct hca_cq hca;
	uint8_t *entries; /**< The first CQE: of 64 bytes, it is the second half. */
	uint32_t mask;
	uint32_t entry_shift;
	uint32_t consumed;
	uint32_t number;
	volatile rte_be32_t *consumed_record;
	volatile rte_be32_t *arm_record;
	void *doorbell;
	uint32_t first_sequence; /**< The card counts notifications from here. */
};

/** The card takes WQEs from the head of a list, and completions return them to its tail. */
struct mlx4_srq {
	struct hca_srq hca;
	uint8_t *ring;
	uint64_t *wr_ids;
	volatile rte_be32_t *record;
	uint32_t stride_shift;
	uint32_t max_sge;
	uint16_t head;
	uint16_t posted;

	rte_spinlock_t tail_lock __rte_cache_aligned; /**< Several CQs may return WQEs. */
	uint16_t tail;
};

struct mlx4_qp {
	struct hca_qp hca;
	struct mlx4_srq *srq;
	struct wqe_sq sq;
	struct wqe_rq rq;
};

static inline struct mlx4_qp *
mlx4_find_qp(const struct mlx4_dev *dev, uint32_t number)
{
	struct mlx4_qp **table = dev->qps[number >> MLX4_TABLE_BITS];

	return table != NULL ? table[number & ((1 << MLX4_TABLE_BITS) - 1)] : NULL;
}

uint16_t mlx4_post_send(void *handle, const struct rte_rdma_send_wr *wrs, uint16_t n);
uint16_t mlx4_post_recv(void *rq, const struct rte_rdma_recv_wr *wrs, uint16_t n);
uint16_t mlx4_post_srq(void *handle, const struct rte_rdma_recv_wr *wrs, uint16_t n);
uint16_t mlx4_poll(void *cq, struct rte_rdma_wc *wcs, uint16_t n);
uint16_t mlx4_take(struct hca_cq *base, struct rte_rdma_wc *wcs, uint16_t n);
bool mlx4_flush(struct hca_queue *queue, uint64_t *wr_id);
int mlx4_arm(struct hca_cq *base, bool solicited_only);

#endif /* MLX4_H */
