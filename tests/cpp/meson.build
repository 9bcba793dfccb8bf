test(
  'native',
  executable(
    'native_tests',
    [
      'main.cpp',
      'test_cache.cpp',
      'test_elements.cpp',
      'test_frames.cpp',
      'test_guards.cpp',
      'test_hook.cpp',
      'test_promise.cpp',
      'test_signature.cpp',
      'test_tree.cpp',
      'test_trial.cpp',
      'test_witness.cpp',
    ],
    include_directories: includes,
    dependencies: [python.dependency(embed: true, include_type: 'system'), boost_headers, boost_test],
    cpp_args: ['-DBOOST_TEST_DYN_LINK', '-DPYHOOK_PYTHON="@0@"'.format(python.full_path())],
    cpp_pch: 'pch/boost_test.h',
    link_whole: core,  # Nothing refers to the files in which guards register themselves.
    export_dynamic: true,
    build_rpath: python.get_variable('LIBDIR'),
    build_by_default: false,
    override_options: ['optimization=0'],
  ),
  timeout: 300,
)

# Only so that it has a compile command for clang-tidy. A Python test builds and runs it.
python.extension_module(
  'sorted_guard',
  '../../examples/sorted_guard/sorted_guard.cpp',
  include_directories: includes,
  dependencies: headers,
  build_by_default: false,
)
