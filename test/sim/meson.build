# SPDX-License-Identifier: BSD-3-Clause

sources = files('chaos.c', 'fabric.c', 'floods.c', 'main.c', 'odd_packets.c',
    'recovery.c', 'sharing.c', 'stream.c', 'traffic.c')
deps = ['test_common', 'cm', 'roce', 'rdma_soft']
link_drivers = false
