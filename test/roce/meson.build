# SPDX-License-Identifier: BSD-3-Clause

sources = files('main.c', 'captures.c', 'flow.c', 'icrc.c')
programs += {'name': 'bench_roce', 'sources': files('bench.c'), 'test': false, 'optimization': '3'}
deps = ['roce']
ext_deps = [dependency('libpcap')]
link_drivers = false
