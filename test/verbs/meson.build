# SPDX-License-Identifier: BSD-3-Clause

programs += {
    'name': 'test_verbs',
    'sources': files(
        'datagram.c',
        'errors.c',
        'lifetime.c',
        'main.c',
        'memory.c',
        'paths.c',
        'profile.c',
        'queues.c',
        'transfer.c',
    ),
    'suites': ['tsan'],
}
deps = ['test_common', 'cm', 'roce']
