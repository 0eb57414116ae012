# SPDX-License-Identifier: BSD-3-Clause

build = false
headers = files('rte_rdma_cm.h', '../rdmadev/rte_rdma_cm_types.h')
deps = ['rdmadev', 'roce']
