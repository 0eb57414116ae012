# SPDX-License-Identifier: BSD-3-Clause

sources = files(
    'datagram.c',
    'errors.c',
    'lifetime.c',
    'main.c',
    'memory.c',
    'paths.c',
    'profile.c',
    'queues.c',
    'transfer.c',
)
deps = ['test_common', 'cm', 'roce']
