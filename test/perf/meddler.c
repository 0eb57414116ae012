/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands between rdmadev-perf and the library, as $MEDDLE says:
 *   spoil  makes one request, or the raw frames, carry wrong data;
 *   watch  marks a stretch of traffic for strace, and counts the allocations within it.
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_rdmadev.h>

#define SPOILT_POST 20
#define FIRST_WATCHED_POST 20
#define LAST_WATCHED_POST 400

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static rte_rdma_post_send_t real_post_send;
static unsigned int posts, allocations;
static bool spoil;

static void
count_allocation(void)
{
	__atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
}

void *
malloc(size_t size)
{
	count_allocation();
	return __libc_malloc(size);
}

void *
calloc(size_t nmemb, size_t size)
{
	count_allocation();
	return __libc_calloc(nmemb, size);
}

void *
realloc(void *ptr, size_t size)
{
	count_allocation();
	return __libc_realloc(ptr, size);
}

static unsigned int
all_allocations(void)
{
	struct rte_malloc_socket_stats heap = {0};

	rte_malloc_get_socket_stats(0, &heap);
	return __atomic_load_n(&allocations, __ATOMIC_RELAXED) + heap.alloc_count;
}

static void
watch(void)
{
	static unsigned int before;

	if (posts == FIRST_WATCHED_POST) {
		before = all_allocations();
		fputs("watch begins\n", stderr);
	} else if (posts == LAST_WATCHED_POST) {
		fprintf(stderr, "watch ends with %u allocations\n", all_allocations() - before);
	}
}

/* Only the last message in each buffer is seen without --verify, so the damage must last. */
static void
spoil_request(struct rte_rdma_send_wr *wr)
{
	if (wr->opcode == RTE_RDMA_WR_RDMA_READ)
		wr->remote.addr += 8;
	else if (wr->opcode == RTE_RDMA_WR_ATOMIC_FETCH_AND_ADD ||
		 wr->opcode == RTE_RDMA_WR_ATOMIC_CMP_AND_SWP)
		wr->remote.compare_add++;
	else
		((uint8_t *)(uintptr_t)wr->sg_list->addr)[wr->sg_list->length / 2] ^= 0x10;
}

static uint16_t
post_send(void *queue, const struct rte_rdma_send_wr *wrs, uint16_t n)
{
	if (__atomic_add_fetch(&posts, 1, __ATOMIC_RELAXED) == SPOILT_POST && spoil)
		spoil_request((struct rte_rdma_send_wr *)(uintptr_t)wrs);
	if (!spoil)
		watch();
	return real_post_send(queue, wrs, n);
}

int
rte_rdma_modify_qp(struct rte_rdma_qp *qp, const struct rte_rdma_qp_attr *attr, uint32_t mask)
{
	struct rte_rdma_qp_fp *calls = (struct rte_rdma_qp_fp *)(void *)qp;
	int error = NEXT(rte_rdma_modify_qp)(qp, attr, mask);

	if (attr->qp_state == RTE_RDMA_QPS_RTS && calls->post_send != post_send) {
		real_post_send = calls->post_send;
		calls->post_send = post_send;
	}
	return error;
}

static uint16_t
spoil_raw_frames(uint16_t port, uint16_t queue, struct rte_mbuf **frames, uint16_t n, void *arg)
{
	RTE_SET_USED(port);
	RTE_SET_USED(queue);
	RTE_SET_USED(arg);
	for (unsigned int i = 0; i < n; i++) {
		uint8_t *data = rte_pktmbuf_mtod(frames[i], uint8_t *);

		if (data[12] == 0x88 && data[13] == 0xb5)
			memset(data + 60, 0x5a, 4);
	}
	return n;
}

int
rte_rdma_dev_start(uint16_t dev_id)
{
	struct rte_rdma_port_attr port = RTE_RDMA_INIT(port);
	const char *mode = getenv("MEDDLE");
	int error = NEXT(rte_rdma_dev_start)(dev_id);

	spoil = mode != NULL && strcmp(mode, "spoil") == 0;
	if (spoil && rte_rdma_query_port(dev_id, 1, &port) == 0 &&
	    port.ethdev_port != RTE_RDMA_NO_ETHDEV)
		rte_eth_add_tx_callback(port.ethdev_port, 0, spoil_raw_frames, NULL);
	return error;
}
