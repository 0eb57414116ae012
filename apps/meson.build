# SPDX-License-Identifier: BSD-3-Clause

apps = [
    'common',
    'perf',
    'info',
    'fwd',
    'run',
    'examples',
]

foreach dir : apps
    build = true
    sources = []
    programs = []
    includes = []
    cflags = []
    deps = []
    ext_deps = []
    link_drivers = true
    subdir(dir)
    if not build
        continue
    endif

    includes = [include_directories(dir), includes]
    needs = [dpdk_dep, ext_deps]
    foreach dep : deps
        needs += get_variable(dep + '_dep')
    endforeach

    if dir == 'common'
        archive = static_library('app_common', sources, c_args: cflags,
            include_directories: includes, dependencies: needs)
        app_common_dep = declare_dependency(link_with: archive, include_directories: includes,
            dependencies: needs)
        static_needs = [dpdk_dep, ext_deps]
        foreach dep : deps
            static_needs += get_variable(dep + '_static_dep')
        endforeach
        app_common_static_dep = declare_dependency(include_directories: includes,
            link_with: static_library('app_common_objects',
                objects: archive.extract_all_objects(recursive: false), build_by_default: false),
            dependencies: static_needs)
        continue
    endif

    if sources.length() > 0
        programs += {'name': 'rdmadev-' + dir, 'sources': sources}
    endif
    foreach program : programs
        executable(program['name'], program['sources'], c_args: cflags,
            include_directories: includes, dependencies: [needs, link_drivers ? drivers_dep : []],
            install: dir != 'examples', install_rpath: program_rpath)
    endforeach
endforeach
