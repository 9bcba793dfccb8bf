// Routines for NumPy's floating-point errors.
#include "native/float_errors.h"

#include "native/objects.h"
#include "native/stretches.h"

namespace pyhook::native {
namespace {

Word float_errors(Run* run) noexcept {
  const int raised = raised_errors();
  if (raised != 0) {
    note_errors(*run, raised);
  }
  return raised;
}

// Zero if the errors cannot wait for the end of a loop.
Word clear_float_errors(Run* run) noexcept {
  clear_raised_errors();
  return static_cast<Word>(run->stretch != nullptr ? !run->stretch->warnings_may_raise
                                                   : !warnings_may_raise());
}

// The object that holds `numpy.errstate`'s settings, or None if they were never changed.
PyObject* error_state(PyObject* variable) noexcept {
  PyObject* value = nullptr;
  PyContextVar_Get(variable, Py_None, &value);
  return Ref::steal(value).get();  // the context keeps it alive
}

// NumPy's capsule starts with a mask of three bits each for divide, over, under and invalid.
// Zero ignores the error, and one warns.
constexpr unsigned kDivide = 1U;
constexpr unsigned kOver = 1U << 3U;
constexpr unsigned kInvalid = 1U << 9U;
constexpr unsigned kWarnings = kDivide | kOver | kInvalid;

unsigned error_modes(PyObject* variable) noexcept {
  PyObject* const state = error_state(variable);
  if (!PyCapsule_CheckExact(state)) {
    return state == Py_None ? kWarnings : ~0U;
  }
  return *static_cast<unsigned*>(PyCapsule_GetPointer(state, PyCapsule_GetName(state)));
}

// Whether no error raises or calls back, and underflow is ignored.
Word has_lenient_errors(PyObject* variable) noexcept {
  return static_cast<Word>((error_modes(variable) & ~kWarnings) == 0);
}

bool has(int raised, unsigned flag) noexcept { return (static_cast<unsigned>(raised) & flag) != 0; }

const Routines kRoutines{
    symbol("float_errors", float_errors),
    symbol("clear_float_errors", clear_float_errors),
    symbol("has_lenient_errors", has_lenient_errors),
};

}  // namespace

int reported_errors(PyObject* variable, int raised) noexcept {
  const unsigned modes = raised != 0 ? error_modes(variable) : 0;
  const auto kept = [&](int flag, unsigned mode) {
    return has(raised, flag) && (modes & 7 * mode) != 0 ? flag : 0;
  };
  return kept(FE_DIVBYZERO, kDivide) + kept(FE_OVERFLOW, kOver) + kept(FE_INVALID, kInvalid);
}

void note_errors(Run& run, int raised) noexcept {
  run.float_errors = (has(raised, FE_OVERFLOW) ? 1 : 0) + (has(raised, FE_INVALID) ? 2 : 0) +
                     (has(raised, FE_DIVBYZERO) ? 4 : 0);
}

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
