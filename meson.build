project(
  'pyhook',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'b_ndebug=if-release', 'warning_level=2'],
)

python = import('python').find_installation(pure: false)
python_version = python.language_version()
free_threaded = python.get_variable('Py_GIL_DISABLED', 0) not in [0, '0', '']
if python_version.version_compare('<3.11') or python_version.version_compare('>3.14') or free_threaded
  error(
    'pyhook supports CPython 3.11 to 3.14 with the GIL; this is @0@@1@'.format(
      python_version,
      free_threaded ? ', free-threaded' : '',
    ),
  )
endif
if host_machine.system() != 'linux'
  error('pyhook supports Linux; this is ' + host_machine.system())
endif

cpp = meson.get_compiler('cpp')
boost_python_name = 'python' + python_version.replace('.', '')
if get_option('system_boost')
  boost_headers = dependency('boost', include_type: 'system')
  boost_python = dependency('boost', modules: [boost_python_name], include_type: 'system')
  boost_test = dependency('boost', modules: ['unit_test_framework'], required: get_option('tests'))
  boost_rpath = ''
else
  # sysconfig does not see pip's isolated build environment.
  boost_prefix = run_command(
    python,
    '-c', 'from importlib.metadata import distribution as d; print(d("cmeel-boost").locate_file("cmeel.prefix"))',
    check: true,
  ).stdout().strip()
  boost_headers = declare_dependency(compile_args: ['-isystem' + boost_prefix / 'include'])
  boost_python = cpp.find_library('boost_' + boost_python_name, dirs: boost_prefix / 'lib')
  boost_test = cpp.find_library('boost_unit_test_framework', dirs: boost_prefix / 'lib')
  boost_rpath = '$ORIGIN/../cmeel.prefix/lib'
endif

includes = include_directories('include', 'src')
headers = [python.dependency(include_type: 'system'), boost_headers]

# CPython ends a daemon thread at exit by unwinding it. Without exceptions, that runs no destructor
# of ours, which would lack the GIL.
core = static_library(
  'pyhook',
  [
    'src/cpython/abstract_classes.cpp',
    'src/cpython/attributes.cpp',
    'src/cpython/box.cpp',
    'src/cpython/concurrency.cpp',
    'src/cpython/constructors.cpp',
    'src/cpython/debugger.cpp',
    'src/cpython/dicts.cpp',
    'src/cpython/frames.cpp',
    'src/cpython/imports.cpp',
    'src/cpython/parking.cpp',
    'src/cpython/loop_trap.cpp',
    'src/cpython/observers.cpp',
    'src/cpython/recorder.cpp',
    'src/cpython/recorder_functions.cpp',
    'src/cpython/sampling.cpp',
    'src/cpython/stack.cpp',
    'src/cpython/stamps.cpp',
    'src/tensors/jax.cpp',
    'src/tensors/numpy.cpp',
    'src/tensors/numpy_values.cpp',
    'src/tensors/paddle.cpp',
    'src/tensors/readers.cpp',
    'src/tensors/torch.cpp',
    'src/guards/chain.cpp',
    'src/guards/chain_set.cpp',
    'src/guards/expr.cpp',
    'src/guards/extents.cpp',
    'src/guards/factories.cpp',
    'src/guards/fetches.cpp',
    'src/guards/object_guards.cpp',
    'src/guards/proof.cpp',
    'src/guards/reference.cpp',
    'src/guards/shortcut.cpp',
    'src/guards/snapshot.cpp',
    'src/guards/tensor_guards.cpp',
    'src/guards/tree.cpp',
    'src/guards/tree_builder.cpp',
    'src/guards/value_guards.cpp',
    'src/dispatch/bound_dispatcher.cpp',
    'src/dispatch/cache.cpp',
    'src/dispatch/call_size.cpp',
    'src/dispatch/code_caches.cpp',
    'src/dispatch/dispatcher.cpp',
    'src/dispatch/entry.cpp',
    'src/dispatch/hook.cpp',
    'src/dispatch/other_hooks.cpp',
    'src/dispatch/signature.cpp',
    'src/dispatch/trial.cpp',
    'src/sampling/hot_spots.cpp',
    'src/sampling/records.cpp',
    'src/sampling/sampler.cpp',
    'src/sampling/ways_in.cpp',
  ],
  include_directories: includes,
  dependencies: headers,
  cpp_args: ['-fno-exceptions', '-fno-plt', cpp.get_supported_arguments('-mtls-dialect=gnu2')],
  cpp_pch: 'src/pch/libraries.h',
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

extension = python.extension_module(
  '_core',
  [
    'src/bindings/dispatch.cpp',
    'src/bindings/guards.cpp',
    'src/bindings/module.cpp',
    'src/bindings/recorder.cpp',
    'src/bindings/sampling.cpp',
    'src/bindings/signals.cpp',
  ],
  include_directories: includes,
  dependencies: [headers, boost_python],
  link_whole: core,
  override_options: ['optimization=1'],  # never on the path of a hit, and slow to compile
  install: true,
  install_rpath: boost_rpath,
  subdir: 'pyhook',
)

# The native back end's run-time. A fused multiply-add would round otherwise than CPython does.
python.extension_module(
  '_runtime',
  [
    'src/cpython/collector.cpp',
    'src/cpython/dates.cpp',
    'src/cpython/elements.cpp',
    'src/cpython/frames.cpp',
    'src/cpython/generators.cpp',
    'src/cpython/gil.cpp',
    'src/cpython/handlers.cpp',
    'src/cpython/imports.cpp',
    'src/cpython/instances.cpp',
    'src/cpython/library_types.cpp',
    'src/cpython/limbs.cpp',
    'src/cpython/live_frame.cpp',
    'src/cpython/lookups.cpp',
    'src/cpython/namespaces.cpp',
    'src/cpython/observers.cpp',
    'src/cpython/ordered_dicts.cpp',
    'src/cpython/ranges.cpp',
    'src/cpython/running_frame.cpp',
    'src/cpython/small_dicts.cpp',
    'src/cpython/stack.cpp',
    'src/cpython/tables.cpp',
    'src/native/accumulations.cpp',
    'src/native/adaptors.cpp',
    'src/native/array_likes.cpp',
    'src/native/arrays.cpp',
    'src/native/boxing.cpp',
    'src/native/caches.cpp',
    'src/native/calls.cpp',
    'src/native/combinations.cpp',
    'src/native/comparers.cpp',
    'src/native/containers.cpp',
    'src/native/contention.cpp',
    'src/native/copies.cpp',
    'src/native/decorated.cpp',
    'src/native/dicts.cpp',
    'src/native/direct.cpp',
    'src/native/driver.cpp',
    'src/native/exceptions.cpp',
    'src/native/exits.cpp',
    'src/native/float_errors.cpp',
    'src/native/foreign.cpp',
    'src/native/formatting.cpp',
    'src/native/frames.cpp',
    'src/native/freeing.cpp',
    'src/native/fused.cpp',
    'src/native/generators.cpp',
    'src/native/generic/attributes.cpp',
    'src/native/generic/calls.cpp',
    'src/native/generic/exceptions.cpp',
    'src/native/generic/iteration.cpp',
    'src/native/generic/operators.cpp',
    'src/native/generic/variables.cpp',
    'src/native/globals.cpp',
    'src/native/instance_checks.cpp',
    'src/native/iterators.cpp',
    'src/native/kernel.cpp',
    'src/native/lazy_arrays.cpp',
    'src/native/lazy_frames.cpp',
    'src/native/lists.cpp',
    'src/native/loader.cpp',
    'src/native/memory.cpp',
    'src/native/masks.cpp',
    'src/native/matches.cpp',
    'src/native/module.cpp',
    'src/native/numbers.cpp',
    'src/native/numpy_draws.cpp',
    'src/native/objects.cpp',
    'src/native/operator_calls.cpp',
    'src/native/ordered_dicts.cpp',
    'src/native/ordering.cpp',
    'src/native/packing.cpp',
    'src/native/parallel.cpp',
    'src/native/pins.cpp',
    'src/native/profile.cpp',
    'src/native/random.cpp',
    'src/native/ranked_sort.cpp',
    'src/native/regex.cpp',
    'src/native/regex_programs.cpp',
    'src/native/relay.cpp',
    'src/native/selection.cpp',
    'src/native/sets.cpp',
    'src/native/small_arrays.cpp',
    'src/native/sorting.cpp',
    'src/native/special_calls.cpp',
    'src/native/stand_ins.cpp',
    'src/native/stretches.cpp',
    'src/native/strings.cpp',
    'src/native/text_methods.cpp',
    'src/native/tiles.cpp',
    'src/native/unforeseen.cpp',
    'src/native/vector_math.cpp',
    'src/native/wide_ints.cpp',
    'src/native/workers.cpp',
  ],
  include_directories: includes,
  dependencies: [headers, dependency('dl'), dependency('threads')],
  cpp_args: ['-fno-exceptions', '-fno-plt', '-ffp-contract=off'],
  cpp_pch: 'src/pch/standard.h',
  override_options: ['optimization=2', 'b_lto=true'],  # The routines call small helpers in other files.
  install: true,
  subdir: 'pyhook/backends/native',
)

install_subdir('pyhook', install_dir: python.get_install_dir())
install_subdir('include', install_dir: python.get_install_dir() / 'pyhook')

if get_option('tests')
  subdir('tests/cpp')
endif
