# SPDX-License-Identifier: BSD-3-Clause

programs += {
    'name': 'test_memory',
    'sources': files('losses.c', 'main.c', 'process.c', 'regions.c'),
    'suites': ['tsan'],
    'link_args': ['-Wl,--wrap=rte_mem_event_callback_register'],
}
deps = ['test_common']
