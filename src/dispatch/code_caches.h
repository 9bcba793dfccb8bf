// The caches that `enable` keeps on a code object, one for each compiler.
#pragma once

#include <vector>

#include "dispatch/cache.h"

namespace pyhook {

// A compiler is named by two objects, since a bound method is a new object each time.
struct CompilerKey {
  PyObject* first;
  PyObject* second;
};

// Null if there is none yet.
Cache* find_cache(PyCodeObject* code, CompilerKey key) noexcept;

// Also drops the caches of compilers that have died. False if an exception is set.
[[nodiscard]] bool attach_cache(PyCodeObject* code, CompilerKey key, const Gc<Cache>& cache);

std::vector<Gc<Cache>> caches_on(PyCodeObject* code);

}  // namespace pyhook
