// Routines for NumPy's floating-point errors.
#include <cfenv>

#include "native/objects.h"
#include "native/stretches.h"

namespace pyhook::native {
namespace {

constexpr int kFloatErrors = FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO;

int raised_errors() noexcept {
#ifdef __x86_64__
  // The x87 unit's flags are slow to read, and compiled code never sets them.
  return static_cast<int>(__builtin_ia32_stmxcsr() & static_cast<unsigned>(kFloatErrors));
#else
  return std::fetestexcept(kFloatErrors);
#endif
}

Word float_errors(Run* run) noexcept {
  const int raised = raised_errors();
  const auto has = [raised](unsigned flag) {
    return static_cast<int>((static_cast<unsigned>(raised) & flag) != 0);
  };
  if (raised != 0) {
    run->float_errors = has(FE_OVERFLOW) + 2 * has(FE_INVALID) + 4 * has(FE_DIVBYZERO);
  }
  return raised;
}

// Zero if the errors cannot wait for the end of a loop.
Word clear_float_errors(Run* run) noexcept {
  if (raised_errors() != 0) {
    std::feclearexcept(kFloatErrors);
  }
  return static_cast<Word>(run->stretch != nullptr ? !run->stretch->warnings_may_raise
                                                   : !warnings_may_raise());
}

// The object that holds `numpy.errstate`'s settings, or None if they were never changed.
PyObject* error_state(PyObject* variable) noexcept {
  PyObject* value = nullptr;
  PyContextVar_Get(variable, Py_None, &value);
  return Ref::steal(value).get();  // the context keeps it alive
}

// Whether no error raises or calls back, and underflow is ignored. NumPy's capsule holds a buffer
// size and then a mask of three bits each for divide, over, under and invalid.
Word has_lenient_errors(PyObject* variable) noexcept {
  constexpr unsigned kWarnings = 1U | 1U << 3U | 1U << 9U;
  PyObject* const state = error_state(variable);
  if (!PyCapsule_CheckExact(state)) {
    return static_cast<Word>(state == Py_None);
  }
  const auto* const words =
      static_cast<Word*>(PyCapsule_GetPointer(state, PyCapsule_GetName(state)));
  return static_cast<Word>((static_cast<unsigned>(words[1]) & ~kWarnings) == 0);
}

const Routines kRoutines{
    symbol("float_errors", float_errors),
    symbol("clear_float_errors", clear_float_errors),
    symbol("has_lenient_errors", has_lenient_errors),
};

}  // namespace

bool warnings_may_raise() noexcept {
  static cpython::NameCache cache{.name = cpython::intern("filters")};
  PyObject* const filters = cpython::find_attribute(&cache, shared.warnings);
  const auto raises = [](PyObject* filter) {
    if (!PyTuple_CheckExact(filter) || PyTuple_GET_SIZE(filter) < 3) {
      return true;
    }
    PyObject* const action = PyTuple_GET_ITEM(filter, 0);
    return !PyUnicode_Check(action) ||
           (PyUnicode_GET_LENGTH(action) > 0 && PyUnicode_READ_CHAR(action, 0) == 'e' &&
            PyErr_GivenExceptionMatches(PyExc_RuntimeWarning, PyTuple_GET_ITEM(filter, 2)) != 0);
  };
  if (filters == nullptr || !PyList_Check(filters)) {
    return true;
  }
  // The filters are immutable, so the last answer holds while they are the same objects.
  static auto* const known = new std::vector<Ref>;
  static bool answer = false;
  const std::span now(PySequence_Fast_ITEMS(filters), Py_SIZE(filters));
  if (!std::ranges::equal(now, *known, {}, {}, &Ref::get)) [[unlikely]] {
    answer = std::ranges::any_of(now, raises);
    known->resize(now.size());
    std::ranges::transform(now, known->begin(), Ref::borrow);
  }
  return answer;
}

}  // namespace pyhook::native
