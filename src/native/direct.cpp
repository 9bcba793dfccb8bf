// Calls a C function with no frames, if its operands are such that it can run no Python.
//
// pyhook/backends/native/library/direct.py has the same kinds and conditions.
#include <bit>
#include <limits>
#include <string_view>

#include "cpython/dates.h"
#include "cpython/handlers.h"
#include "cpython/memory_views.h"
#include "cpython/sre.h"
#include "native/calls.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

// Each stands for an exact type.
enum Kind : std::uint16_t {
  kStr = 1U << 0U,
  kBytes = 1U << 1U,  // or a bytearray, or a plain view of either
  kInt = 1U << 2U,    // or a bool
  kHuge = 1U << 3U,   // an int on which more than linear work takes long
  kFloat = 1U << 4U,
  kNone = 1U << 5U,
  kSlice = 1U << 6U,
  kTuple = 1U << 7U,  // whose items are of the same kinds
  kList = 1U << 8U,
  kClass = 1U << 9U,
  kAny = 1U << 10U,
  kTable = 1U << 11U,  // a short dict, whose keys and values are of the same kinds
  kComplex = 1U << 12U,
  kSubStr = 1U << 13U,  // a subclass of `str` that is no index, if only its characters are read
  kDate = 1U << 14U,
  kDecimal = 1U << 15U,
};

enum class Condition : std::uint8_t {
  none,
  product,
  quotient,
  power,
  digits,
  codec,
  join,
  match,
  count
};

struct Terms {
  std::uint16_t first;  // the kinds of the first operand
  std::uint16_t rest;
  Condition condition;
  std::uint8_t count;  // of operands, named ones too
  std::uint16_t positional;
};

using Operands = std::span<PyObject* const>;

constexpr Py_ssize_t kShortTable = 64;  // since each call has to look at all of it
constexpr std::size_t kHugeDigits = 8192 / PyLong_SHIFT;

// As a float, so that products cannot overflow.
double bits_of(PyObject* number) noexcept {
  return PyLong_Check(number) ? static_cast<double>(_PyLong_NumBits(number)) : 0;
}

// The same, rounded up to whole digits.
double width_of(PyObject* number) noexcept {
  return PyLong_Check(number) ? static_cast<double>(cpython::digit_count(number) * PyLong_SHIFT)
                              : 0;
}

// NOLINTNEXTLINE(misc-no-recursion)
bool is_of(PyObject* object, unsigned kinds, int depth = 3) noexcept {
  const PyTypeObject* const type = Py_TYPE(object);
  const auto has = [kinds](Kind kind) { return (kinds & kind) != 0; };
  if (has(kAny) || type == &PyUnicode_Type) {
    return has(kAny) || has(kStr);
  }
  if (type == &PyLong_Type || type == &PyBool_Type) {
    return has(kHuge) || (has(kInt) && cpython::digit_count(object) <= kHugeDigits);
  }
  if (type == &PyBytes_Type || type == &PyByteArray_Type ||
      cpython::plain_view(object) != nullptr) {
    return has(kBytes);
  }
  if ((type == &PyTuple_Type && has(kTuple)) || (type == &PyList_Type && has(kList))) {
    for (PyObject* const item : std::span(PySequence_Fast_ITEMS(object), Py_SIZE(object))) {
      if (depth == 0 || !is_of(item, kinds, depth - 1)) {
        return false;
      }
    }
    return true;
  }
  if (type == &PyDict_Type && has(kTable)) {
    const auto is_fit = [kinds](PyObject* key, PyObject* value) {
      constexpr unsigned kKey = kInt | kStr;
      return is_of(key, kinds & kKey) && is_of(value, kinds & ~unsigned{kTable});
    };
    return PyDict_GET_SIZE(object) <= kShortTable && all_in_dict(object, is_fit);
  }
  if (type == &PySlice_Type && has(kSlice)) {
    const auto* const slice = reinterpret_cast<PySliceObject*>(object);
    constexpr unsigned kBound = kInt | kNone;
    return is_of(slice->start, kBound) && is_of(slice->stop, kBound) && is_of(slice->step, kBound);
  }
  return (type == &PyFloat_Type && has(kFloat)) || (object == Py_None && has(kNone)) ||
         (type == &PyType_Type && has(kClass)) || (type == &PyComplex_Type && has(kComplex)) ||
         (PyUnicode_Check(object) && has(kSubStr) && PyIndex_Check(object) == 0) ||
         (has(kDecimal) && cpython::is_decimal(object)) ||
         (has(kDate) && cpython::is_plain_date(object));
}

// Longer work has to be interruptible, and from 3.12 some of it is done in Python.
bool is_brief(double bits, double other_bits) noexcept {
  constexpr double kFewBits = 256;
  constexpr double kMostPairs = 3e7;
  return std::min(bits, other_bits) <= kFewBits || bits * other_bits <= kMostPairs;
}

bool is_brief_power(Operands operands) noexcept {
  constexpr double kMostBits = 16384;
  constexpr double kMostSteps = 1U << 30U;
  if (operands.size() == 3) {
    const double width = bits_of(operands[2]);
    return width != 0 && width * width * bits_of(operands[1]) <= kMostSteps;
  }
  if (operands.size() != 2 || !PyLong_Check(operands[1])) {
    return true;
  }
  int overflow = 0;
  const auto exponent = static_cast<double>(PyLong_AsLongAndOverflow(operands[1], &overflow));
  return overflow == 0 && bits_of(operands[0]) * exponent <= kMostBits;
}

bool has_few_digits(PyObject* operand) noexcept {
  constexpr Py_ssize_t kMostDigits = 2400;
  return PyNumber_Check(operand) != 0 || PyObject_Size(operand) <= kMostDigits;
}

std::string_view ascii_of(PyObject* text) noexcept {
  return PyUnicode_IS_COMPACT_ASCII(text) ? static_cast<const char*>(PyUnicode_DATA(text)) : "";
}

// CPython does not look these codecs up. It may look up the handler, which a program can replace.
bool is_builtin_codec(Operands operands) noexcept {
  static constexpr std::array<std::string_view, 8> kCodecs{
      "utf-8", "utf8", "UTF-8", "ascii", "ASCII", "latin-1", "latin1", "iso-8859-1"};
  static constexpr std::array<std::string_view, 5> kHandlers{"strict", "ignore", "replace",
                                                             "surrogateescape", "surrogatepass"};
  const std::string_view codec = operands.size() > 1 ? ascii_of(operands[1]) : kCodecs[0];
  const std::string_view name = operands.size() > 2 ? ascii_of(operands[2]) : kHandlers[0];
  if (std::ranges::count(kCodecs, codec) == 0 || std::ranges::count(kHandlers, name) == 0) {
    return false;
  }
  if (PyUnicode_CheckExact(operands[0]) && PyUnicode_IS_COMPACT_ASCII(operands[0])) {
    return true;
  }
  // NOLINTNEXTLINE(*-stringview-data-usage): it is a whole string.
  const Ref handler = Ref::steal(PyCodec_LookupError(name.data()));
  return handler && PyCFunction_Check(handler.get()) &&
         PyCFunction_GET_SELF(handler.get()) == nullptr;
}

// A long join of bytes lets go of the GIL.
bool is_short_join(Operands operands) noexcept {
  constexpr Py_ssize_t kLong = 1U << 20U;
  if (operands.size() != 2 || !(PyList_Check(operands[1]) || PyTuple_Check(operands[1]))) {
    return false;
  }
  Py_ssize_t size = 0;
  for (PyObject* const part : std::span(PySequence_Fast_ITEMS(operands[1]), Py_SIZE(operands[1]))) {
    size += Py_SIZE(operands[0]) + Py_SIZE(part);  // With a view among them, it keeps the GIL.
  }
  return size < kLong;
}

bool holds(Condition condition, Operands operands) noexcept {
  constexpr double kSmallCountBits = 10;
  switch (condition) {
    case Condition::product:
      return is_brief(width_of(operands.front()), width_of(operands.back()));
    case Condition::quotient:
      return is_brief(width_of(operands.front()) - width_of(operands.back()),
                      width_of(operands.back()));
    case Condition::power:
      return is_brief_power(operands);
    case Condition::digits:
      return has_few_digits(operands.front());
    case Condition::codec:
      return is_builtin_codec(operands);
    case Condition::join:
      return is_short_join(operands);
    case Condition::match:
      return cpython::is_text(reinterpret_cast<cpython::Match*>(operands.front())->subject);
    case Condition::count:
      return bits_of(operands.front()) <= kSmallCountBits;
    default:
      return true;
  }
}

// Zero where `is_of` has to look.
unsigned usual_kind(PyObject* object) noexcept {
  if (PyLong_CheckExact(object)) {
    return cpython::digit_count(object) <= kHugeDigits ? kInt | kHuge : kHuge;
  }
  return PyUnicode_CheckExact(object)  ? kStr
         : PyBytes_CheckExact(object)  ? kBytes
         : cpython::is_decimal(object) ? kDecimal
                                       : 0;
}

// These functions do not recurse, so none needs CPython's checks around a call.
PyObject* call_c_function(PyObject* callable, Operands positional, PyObject* names) noexcept {
  using Positional = PyObject* (*)(PyObject*, PyObject* const*, std::size_t);
  const bool is_method = Py_IS_TYPE(callable, &PyMethodDescr_Type) && !positional.empty() &&
                         Py_IS_TYPE(positional.front(), PyDescr_TYPE(callable));
  if (names == nullptr && (is_method || PyCFunction_CheckExact(callable))) {
    const PyMethodDef* const method =
        is_method ? reinterpret_cast<PyMethodDescrObject*>(callable)->d_method
                  : reinterpret_cast<PyCFunctionObject*>(callable)->m_ml;
    PyObject* const self = is_method ? positional.front() : PyCFunction_GET_SELF(callable);
    const Operands given = positional.subspan(is_method ? 1 : 0);
    if (method->ml_flags == METH_FASTCALL) {
      return reinterpret_cast<Positional>(reinterpret_cast<void*>(method->ml_meth))(
          self, given.data(), given.size());
    }
    if (given.size() < 2 && method->ml_flags == (given.empty() ? METH_NOARGS : METH_O)) {
      return method->ml_meth(self, given.empty() ? nullptr : given.front());
    }
  }
  return call_builtin_method(callable, positional.data(), positional.size(), names);
}

PyObject* call_directly(Run* run, PyObject* function, PyObject* const* values, PyObject* names,
                        Word packed_terms) noexcept {
  const auto terms = std::bit_cast<Terms>(packed_terms);
  const Operands operands(values, terms.count);
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const unsigned kinds = index == 0 ? terms.first : terms.rest;
    if ((kinds & (kAny | usual_kind(operands[index]))) == 0 && !is_of(operands[index], kinds)) {
      return nullptr;
    }
  }
  const cpython::HandlersPutOff put_off(run->thread);
  const bool is_safe = terms.condition == Condition::none || holds(terms.condition, operands);
  PyObject* const result = or_clear(
      is_safe ? call_c_function(function, operands.first(terms.positional), names) : nullptr);
  if (result != nullptr && PyType_IS_GC(Py_TYPE(result))) {
    run->note_allocation();
  }
  return result;
}

// The result as a word, if it is of this class: int, bool or None's. Else the lowest word.
Word call_for_word(Run* run, PyObject* function, PyObject* const* values, PyObject* names,
                   Word terms, PyTypeObject* type) noexcept {
  constexpr Word kFailure = std::numeric_limits<Word>::min();
  const Ref result = Ref::steal(call_directly(run, function, values, names, terms));
  if (!result || !Py_IS_TYPE(result.get(), type)) {
    return kFailure;
  }
  if (type != &PyLong_Type) {
    return static_cast<Word>(result.get() == Py_True);
  }
  if (Word word = 0; cpython::read_small(result.get(), word)) {
    return word;
  }
  int overflow = 0;
  const Word word = PyLong_AsLongLongAndOverflow(result.get(), &overflow);
  return overflow == 0 ? word : kFailure;
}

// Its `str` or its `repr`, if its class and its arguments leave that to CPython. Else null.
PyObject* text_of_error(Run* run, PyObject* object, Word is_repr) noexcept {
  static PyObject* const format = cpython::intern("__format__");
  PyTypeObject* const type = Py_TYPE(object);
  const PyTypeObject* const base = cpython::as_type(PyExc_BaseException);
  const bool is_plain = is_repr != 0 ? type->tp_repr == base->tp_repr
                                     : (type->tp_str == base->tp_str ||
                                        type->tp_str == cpython::as_type(PyExc_KeyError)->tp_str) &&
                                           cpython::class_lookup(type, format) ==
                                               cpython::class_lookup(&PyBaseObject_Type, format);
  PyObject* const arguments = is_plain && PyExceptionInstance_Check(object)
                                  ? reinterpret_cast<PyBaseExceptionObject*>(object)->args
                                  : nullptr;
  constexpr unsigned kPrinted = unsigned{kStr} | kInt | kFloat | kNone | kTuple | kList;
  if (arguments == nullptr || !is_of(arguments, kPrinted)) {
    return nullptr;
  }
  const cpython::HandlersPutOff put_off(run->thread);
  return or_clear(is_repr != 0 ? PyObject_Repr(object) : PyObject_Str(object));
}

Word is_callable(PyObject* object) noexcept { return PyCallable_Check(object); }

Word is_audited(Run* run) noexcept {
  return static_cast<Word>(cpython::has_audit_hooks(run->thread));
}

const Routines kRoutines{
    symbol("call_directly", call_directly),
    symbol("call_for_word", call_for_word),
    symbol("new_duration", cpython::new_duration),
    symbol("microseconds_in", cpython::microseconds_in),
    symbol("text_of_error", text_of_error),
    symbol("is_callable", is_callable),
    symbol("is_audited", is_audited),
};

}  // namespace
}  // namespace pyhook::native
