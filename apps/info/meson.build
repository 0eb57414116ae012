# SPDX-License-Identifier: BSD-3-Clause

sources = files('describe.c', 'main.c', 'telemetry.c', 'watch.c')
deps = ['app_common', 'rdmadev']
