# SPDX-License-Identifier: BSD-3-Clause

preload_install_dir = get_option('libdir') / 'rdmadev'
preload_includes = include_directories('.', '../rdmadev', '../cm')
preload_sources = files(
    'ah.c',
    'batch.c',
    'cm_connection.c',
    'cm_endpoint.c',
    'cm_events.c',
    'cm_id.c',
    'cm_kernel.c',
    'context.c',
    'cq.c',
    'events.c',
    'loader.c',
    'memory.c',
    'post.c',
    'progress.c',
    'qp.c',
    'query.c',
    'raw.c',
    'srq.c',
    'sysfs.c',
    'sysfs_libc.c',
)

have_preload = ibverbs_dep.found() and rdmacm_dep.found() and driver_names.contains('rdma_soft')
if not have_preload
    message('Building without rdmadev-run: it needs the headers of libibverbs and librdmacm')
    subdir_done()
endif

# It takes the headers of the real libraries, and loads those only for a real device.
shared_library('rdmadev-preload', preload_sources, include_directories: preload_includes,
    c_args: sanitizers == 'none' ? [] : ['-DPRELOAD_SANITIZED'],
    dependencies: [threads_dep, dl_dep, ibverbs_dep.partial_dependency(compile_args: true),
                   rdmacm_dep.partial_dependency(compile_args: true)],
    link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'preload.map',
                '-Wl,-Bsymbolic-functions', '-Wl,-z,nodelete', '-Wl,-z,now'],
    link_depends: 'preload.map', install: true, install_dir: preload_install_dir)

shared_library('rdmadev-engine', 'engine.c', 'engine_libc.c',
    # It defines both stat() and stat64(). DPDK's -include comes before any #undef in the file.
    c_args: '-U_FILE_OFFSET_BITS',
    dependencies: [dpdk_dep, cm_static_dep, rdma_soft_static_dep],
    link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'engine.map',
                # Nothing calls the mempool driver: it registers from a constructor.
                '-L' + dpdk_libdir, '-Wl,--push-state,--no-as-needed', '-lrte_mempool_ring',
                '-Wl,--pop-state'],
    link_depends: 'engine.map', install: true, install_dir: preload_install_dir)
