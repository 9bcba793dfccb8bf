// NumPy's own AVX-512 routines, for fused loops. The module that has them is not in the global
// scope, where its names could displace another library's.
#include "native/vector_math.h"

#include "native/run.h"

#ifdef __x86_64__

#include <dlfcn.h>

namespace pyhook::native {
namespace {

using Doubles = double __attribute__((vector_size(64)));

void* exp_routine = nullptr;
void* pow_routine = nullptr;

[[gnu::target("avx512f")]] Doubles numpy_exp(Doubles power) noexcept {
  return reinterpret_cast<Doubles (*)(Doubles)>(exp_routine)(power);
}

[[gnu::target("avx512f")]] Doubles numpy_pow(Doubles base, Doubles power) noexcept {
  return reinterpret_cast<Doubles (*)(Doubles, Doubles)>(pow_routine)(base, power);
}

const Routines kRoutines{symbol("numpy_exp", numpy_exp), symbol("numpy_pow", numpy_pow)};

}  // namespace

PyObject* find_vector_math(PyObject* /*module*/, PyObject* path) noexcept {
  if (void* const library = dlopen(PyBytes_AS_STRING(path), RTLD_LAZY | RTLD_NOLOAD)) {
    exp_routine = dlsym(library, "__svml_exp8_ha");
    pow_routine = dlsym(library, "__svml_pow8_ha");
  }
  return PyBool_FromLong(static_cast<long>(exp_routine != nullptr && pow_routine != nullptr));
}

}  // namespace pyhook::native

#else

PyObject* pyhook::native::find_vector_math(PyObject* /*module*/, PyObject* /*path*/) noexcept {
  Py_RETURN_FALSE;
}

#endif
