# SPDX-License-Identifier: BSD-3-Clause

sources = files(
    'compare.c',
    'devices.c',
    'end.c',
    'iwarp_connect.c',
    'iwarp_traffic.c',
    'local.c',
    'main.c',
    'options.c',
    'payload.c',
    'raw.c',
    'remote.c',
    'report.c',
    'storage.c',
    'traffic.c',
    'verbs_setup.c',
    'verbs_traffic.c',
)
deps = ['app_common', 'cm', 'rdmadev', 'roce']
