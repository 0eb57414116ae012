# SPDX-License-Identifier: BSD-3-Clause

sources = files('batches.c', 'chaos.c', 'fabric.c', 'floods.c', 'limits.c', 'main.c',
    'notifications.c', 'recovery.c', 'secrets.c', 'sharing.c', 'stream.c', 'traffic.c')
deps = ['test_common', 'cm', 'roce', 'rdma_soft']
link_drivers = false
