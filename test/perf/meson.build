# SPDX-License-Identifier: BSD-3-Clause

# Preloaded into rdmadev-perf by test/system/test_perf.py.
shared_module('perf_meddler', 'meddler.c', name_prefix: '',
    dependencies: [rdmadev_dep, dl_dep], override_options: 'optimization=1')
