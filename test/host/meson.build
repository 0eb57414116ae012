# SPDX-License-Identifier: BSD-3-Clause

sources = files('fabric.c', 'link.c')
deps = ['test_common', 'rdma_soft', 'cm']
