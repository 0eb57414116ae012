# SPDX-License-Identifier: BSD-3-Clause

sources = files(
    'rdma_rate.c',
)
headers = files(
    'rte_rdma_ah.h',
    'rte_rdma_burst.h',
    'rte_rdma_cache.h',
    'rte_rdma_device.h',
    'rte_rdma_event.h',
    'rte_rdma_memory.h',
    'rte_rdma_qp.h',
    'rte_rdma_queue.h',
    'rte_rdma_steering.h',
    'rte_rdma_types.h',
    'rte_rdmadev.h',
    'rte_rdmadev_driver.h',
)
