# SPDX-License-Identifier: BSD-3-Clause

areas = [
    'common',
    'roce',
    'wqe',
    'class',
    'verbs',
    'port',
    'cm',
    'packets',
    'host',
    'perf',
    'hw',
    'preload',
    'sim',
    'fuzz',
]

brief_fuzzing = ['-seed=1', '-runs=50000', '-max_total_time=8',
                 '-artifact_prefix=' + meson.project_build_root() + '/']

foreach dir : areas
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

    # Tests link statically, which lets them call what the shared libraries hide.
    includes = [include_directories(dir), includes]
    needs = [dpdk_dep, sdk_dep, cmocka_dep, ext_deps]
    foreach dep : deps
        needs += get_variable(dep + '_static_dep')
    endforeach

    if dir == 'common'
        test_common_static_dep = declare_dependency(include_directories: includes,
            link_with: static_library('test_common', sources, c_args: cflags,
                include_directories: includes, dependencies: needs,
                override_options: 'optimization=1'),
            dependencies: needs)
        continue
    endif

    if sources.length() > 0
        programs += {'name': 'test_' + dir, 'sources': sources}
    endif
    foreach program : programs
        is_fuzzer = program.get('fuzzer', false)
        if is_fuzzer and not get_option('fuzz')
            continue
        endif
        binary = executable(program['name'], program['sources'],
            c_args: [cflags, program.get('cflags', [])], include_directories: includes,
            dependencies: [needs, link_drivers ? drivers_static_dep : []],
            link_args: [program.get('link_args', []), is_fuzzer ? '-fsanitize=fuzzer' : []],
            override_options: 'optimization=' + program.get('optimization', '1'))
        if program.get('test', true)
            test(program['name'], binary, timeout: program.get('timeout', 120),
                args: [is_fuzzer ? brief_fuzzing : [], program.get('args', [])],
                suite: [is_fuzzer ? 'fuzzer' : [], program.get('suites', [])])
        endif
    endforeach
endforeach
