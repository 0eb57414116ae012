# SPDX-License-Identifier: BSD-3-Clause

project('rdmadev', 'c',
    version: '0.1.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 0.61',
    default_options: ['c_std=gnu11', 'optimization=3', 'debug=true', 'warning_level=2',
                      'werror=true'])

fs = import('fs')

# A directory's meson.build sets variables and its parent makes the targets: see doc/building.md.
subdir('config')
subdir('lib')
subdir('drivers')
# Its engine links the drivers, so it comes after them and declares its own targets.
subdir('lib/preload')
subdir('apps')
subdir('config/install')
if cmocka_dep.found()
    subdir('test')
endif

summary({
    'DPDK': libdpdk.version(),
    'Driver SDK': have_sdk,
    'Drivers': driver_names,
    'Tests': cmocka_dep.found(),
}, bool_yn: true, list_sep: ' ')
