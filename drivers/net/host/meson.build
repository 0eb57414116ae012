# SPDX-License-Identifier: BSD-3-Clause

sources = files(
    'host_addresses.c',
    'host_fabric.c',
    'host_inbox.c',
    'host_link.c',
    'host_neighbours.c',
    'host_route.c',
    'host_wire.c',
)
deps = ['rdma_soft', 'rdmadev', 'roce', 'wqe']
