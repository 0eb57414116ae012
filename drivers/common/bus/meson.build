# SPDX-License-Identifier: BSD-3-Clause

sources = files('rdma_bus.c')
deps = ['rdmadev']
