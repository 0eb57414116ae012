/* SPDX-License-Identifier: BSD-3-Clause */

/* Times the ICRC kernels and the Toeplitz hash, in time-stamp counter cycles: the best of many. */

#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_thash.h>

#include "roce_flow.h"
#include "roce_icrc.h"

#define BURST 32
#define FRAME_STRIDE 4288
#define HEADERS 40
#define TUPLES 1024
#define TUPLE_WORDS 9

static uint8_t frames[BURST][FRAME_STRIDE] __rte_cache_aligned;
static uint8_t payloads[BURST][4096] __rte_cache_aligned;
static uint32_t tuples[TUPLES][TUPLE_WORDS];
static uint32_t converted_key[ROCE_RSS_KEY_LEN / 4];
static struct roce_icrc_job jobs[BURST];
static struct roce_flow_hasher hasher;
static volatile uint64_t sink;

static void
store(size_t unused __rte_unused)
{
	roce_icrc_store_burst(jobs, BURST);
}

static void
check(size_t unused __rte_unused)
{
	sink = roce_icrc_check_burst(jobs, BURST);
}

static void
copy(size_t len)
{
	for (unsigned int i = 0; i < BURST; i++)
		roce_icrc_copy_and_store(ROCE_NET_IPV4, jobs[i].l3, HEADERS, payloads[i],
					 len - HEADERS);
}

static void
our_toeplitz(size_t addr_len)
{
	for (unsigned int i = 0; i < TUPLES; i++)
		sink = hasher.hash(&hasher, (uint8_t *)tuples[i], addr_len,
				   tuples[i][addr_len / 2]);
}

static void
dpdk_toeplitz(size_t addr_len)
{
	for (unsigned int i = 0; i < TUPLES; i++)
		sink = rte_softrss_be(tuples[i], addr_len / 2 + 1, (uint8_t *)converted_key);
}

static double
cycles_each(void (*work)(size_t), size_t argument, unsigned int items)
{
	uint64_t best = UINT64_MAX;

	for (unsigned int round = 0; round < 300; round++) {
		uint64_t start = rte_rdtsc_precise();

		for (unsigned int repeat = 0; repeat < 4; repeat++)
			work(argument);
		best = RTE_MIN(best, rte_rdtsc_precise() - start);
	}
	return (double)best / 4 / items;
}

static void
time_icrc(const char *kernel)
{
	static const uint16_t lengths[] = {44, 120, HEADERS + 1024, HEADERS + 4096};

	if (roce_icrc_select(kernel) != 0) {
		printf("%-10s does not run here\n", kernel);
		return;
	}
	for (unsigned int size = 0; size < RTE_DIM(lengths); size++) {
		for (unsigned int i = 0; i < BURST; i++)
			jobs[i] = (struct roce_icrc_job){frames[i] + 14, lengths[size],
							 ROCE_NET_IPV4};
		printf("%-10s %6u", kernel, lengths[size]);
		printf(" %8.1f", cycles_each(store, 0, BURST));
		printf(" %8.1f", cycles_each(check, 0, BURST));
		printf(" %8.1f\n", cycles_each(copy, lengths[size], BURST));
	}
}

static void
time_toeplitz(const char *label, size_t addr_len)
{
	double ours = cycles_each(our_toeplitz, addr_len, TUPLES);
	double dpdk = cycles_each(dpdk_toeplitz, addr_len, TUPLES);

	printf("Toeplitz %s: %.1f, rte_softrss_be %.1f, ratio %.1f\n", label, ours, dpdk,
	       dpdk / ours);
}

int
main(void)
{
	const struct roce_icrc_kernel *kernel;
	uint32_t key[RTE_DIM(converted_key)];

	printf("%-10s %6s %8s %8s %8s\n", "ICRC", "bytes", "store", "check", "copy");
	memset(payloads, 0x5a, sizeof(payloads));
	for (unsigned int i = 0; (kernel = roce_icrc_kernel_at(i)) != NULL; i++)
		time_icrc(kernel->name);

	for (unsigned int i = 0; i < TUPLES * TUPLE_WORDS; i++)
		tuples[i / TUPLE_WORDS][i % TUPLE_WORDS] = mrand48();
	memcpy(key, roce_rss_default_key, sizeof(key));
	rte_convert_rss_key(key, converted_key, sizeof(key));
	roce_flow_use_toeplitz(&hasher, roce_rss_default_key);
	time_toeplitz("IPv4 with ports", 4);
	time_toeplitz("IPv6 with ports", 16);
	return 0;
}
