# SPDX-License-Identifier: BSD-3-Clause

sources = files('rdma_graph.c')
headers = files('rte_rdma_graph.h')
deps = ['rdmadev']
