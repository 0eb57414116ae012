/* SPDX-License-Identifier: BSD-3-Clause */

/* Static rates, with the numbers and multiples of libibverbs. */

#include <rte_common.h>

#include "rte_rdma_ah.h"

#define NO_MULTIPLE (-1)

/* `mbps` is the signalling rate, which for the later encodings lies above the nominal one. */
static const struct {
	enum rte_rdma_rate rate;
	int multiple;
	int mbps;
} rates[] = {
	{RTE_RDMA_RATE_2_5_GBPS, 1, 2500},
	{RTE_RDMA_RATE_5_GBPS, 2, 5000},
	{RTE_RDMA_RATE_10_GBPS, 4, 10000},
	{RTE_RDMA_RATE_14_GBPS, NO_MULTIPLE, 14062},
	{RTE_RDMA_RATE_20_GBPS, 8, 20000},
	{RTE_RDMA_RATE_25_GBPS, NO_MULTIPLE, 25781},
	{RTE_RDMA_RATE_28_GBPS, 11, 28125},
	{RTE_RDMA_RATE_30_GBPS, 12, 30000},
	{RTE_RDMA_RATE_40_GBPS, 16, 40000},
	{RTE_RDMA_RATE_50_GBPS, 20, 53125},
	{RTE_RDMA_RATE_56_GBPS, NO_MULTIPLE, 56250},
	{RTE_RDMA_RATE_60_GBPS, 24, 60000},
	{RTE_RDMA_RATE_80_GBPS, 32, 80000},
	{RTE_RDMA_RATE_100_GBPS, NO_MULTIPLE, 103125},
	{RTE_RDMA_RATE_112_GBPS, NO_MULTIPLE, 112500},
	{RTE_RDMA_RATE_120_GBPS, 48, 120000},
	{RTE_RDMA_RATE_168_GBPS, NO_MULTIPLE, 168750},
	{RTE_RDMA_RATE_200_GBPS, NO_MULTIPLE, 206250},
	{RTE_RDMA_RATE_300_GBPS, NO_MULTIPLE, 309375},
	{RTE_RDMA_RATE_400_GBPS, 160, 425000},
	{RTE_RDMA_RATE_600_GBPS, 240, 637500},
	{RTE_RDMA_RATE_800_GBPS, 320, 850000},
	{RTE_RDMA_RATE_1200_GBPS, 480, 1275000},
};

int
rte_rdma_rate_to_mult(enum rte_rdma_rate rate)
{
	for (size_t i = 0; i < RTE_DIM(rates); i++)
		if (rates[i].rate == rate)
			return rates[i].multiple;
	return NO_MULTIPLE;
}

enum rte_rdma_rate
rte_rdma_mult_to_rate(int mult)
{
	for (size_t i = 0; i < RTE_DIM(rates) && mult != NO_MULTIPLE; i++)
		if (rates[i].multiple == mult)
			return rates[i].rate;
	return RTE_RDMA_RATE_PORT_CURRENT;
}

int
rte_rdma_rate_to_mbps(enum rte_rdma_rate rate)
{
	for (size_t i = 0; i < RTE_DIM(rates); i++)
		if (rates[i].rate == rate)
			return rates[i].mbps;
	return -1;
}

enum rte_rdma_rate
rte_rdma_mbps_to_rate(int mbps)
{
	for (size_t i = 0; i < RTE_DIM(rates); i++)
		if (rates[i].mbps == mbps)
			return rates[i].rate;
	return RTE_RDMA_RATE_PORT_CURRENT;
}
