# SPDX-License-Identifier: BSD-3-Clause

programs += {
    'name': 'test_class',
    'sources': files(
        'cache.c',
        'devices.c',
        'events.c',
        'libibverbs.c',
        'main.c',
        'objects.c',
        'qp.c',
    ),
    'suites': ['tsan'],
}
deps = ['test_common']
ext_deps = [ibverbs_dep]
cflags = ibverbs_dep.found() ? ['-DHAVE_LIBIBVERBS'] : []
link_drivers = false
