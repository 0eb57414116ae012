# SPDX-License-Identifier: BSD-3-Clause

drivers = [
    'common/wqe',
    'common/bus',
    'common/tunnel',
    'rdma/soft',
    'rdma/verbs',
    'rdma/mlx4',
    'net/host',
    'net/rdma',
]

driver_names = []
shared_drivers = []
static_drivers = []
driver_link_args = []
foreach dir : drivers
    internal = dir.startswith('common/')
    name = internal ? fs.name(dir) : dir.underscorify()
    library_name = (internal ? 'rte_rdma_' : 'rte_') + name
    build = true
    sources = []
    headers = []
    includes = []
    cflags = []
    deps = []
    ext_deps = []
    objects = []
    subdir(dir)
    if not build
        continue
    endif

    includes = [include_directories(dir), includes]
    ext_deps = [dpdk_dep, ext_deps]
    shared_deps = []
    static_deps = []
    compile_deps = []
    foreach dep : deps
        shared_deps += get_variable(dep + '_dep')
        static_deps += get_variable(dep + '_static_dep')
        compile_deps += shared_deps[-1].partial_dependency(includes: true)
    endforeach

    archive = static_library(library_name, sources, objects: objects, c_args: cflags,
        include_directories: includes, dependencies: [ext_deps, compile_deps, sdk_dep], install: true)
    install_headers(headers, subdir: 'rdmadev')
    if internal
        foreach suffix, needs : {'_dep': shared_deps, '_static_dep': static_deps}
            set_variable(name + suffix, declare_dependency(link_with: archive,
                include_directories: includes, dependencies: [ext_deps, needs]))
        endforeach
        internal_archives += library_name
        continue
    endif

    version_map = meson.current_source_dir() / dir / 'version.map'
    if not fs.exists(version_map)
        version_map = default_version_map
    endif
    shared = shared_library(library_name, link_whole: archive,
        dependencies: [ext_deps, shared_deps],
        link_args: '-Wl,--version-script=' + version_map, link_depends: version_map,
        version: meson.project_version(), soversion: abi_version, install: true,
        install_rpath: library_rpath)
    set_variable(name + '_dep', declare_dependency(link_with: shared,
        include_directories: includes, dependencies: [ext_deps, shared_deps]))
    set_variable(name + '_static_dep', declare_dependency(link_whole: archive,
        include_directories: includes, dependencies: [ext_deps, static_deps]))
    driver_names += name
    shared_drivers += shared
    static_drivers += get_variable(name + '_static_dep')
    driver_link_args += shared.full_path()
endforeach

# Drivers register from constructors, so the linker must keep them though nothing calls them.
drivers_dep = declare_dependency(link_with: shared_drivers,
    link_args: ['-Wl,--push-state,--no-as-needed', driver_link_args, '-Wl,--pop-state'])
drivers_static_dep = declare_dependency(dependencies: static_drivers)
