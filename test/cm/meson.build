# SPDX-License-Identifier: BSD-3-Clause

link_drivers = false
deps = ['test_common', 'cm', 'rdma_soft']
programs += {
    'name': 'test_cm',
    'sources': files(
        'addresses.c',
        'captures.c',
        'channels.c',
        'connections.c',
        'faults.c',
        'main.c',
        'rig.c',
    ),
    'suites': ['tsan'],
}
programs += {'name': 'bench_cm', 'sources': files('bench.c', 'rig.c'), 'test': false}
programs += {'name': 'cm_peer', 'sources': files('peer.c'), 'test': false}
