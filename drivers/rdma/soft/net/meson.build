# SPDX-License-Identifier: BSD-3-Clause

sources += files(
    '../port/embedded.c',
    '../port/ethdev.c',
    '../port/ethdev_filter.c',
    '../port/ethdev_loans.c',
    '../port/ethdev_traits.c',
    '../port/link.c',
    '../port/memif_guard.c',
    '../port/pcapng.c',
    '../port/tap.c',
    '../soft_args.c',
    'address.c',
    'group.c',
    'input.c',
    'message.c',
    'neighbour.c',
    'path.c',
)
