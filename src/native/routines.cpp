// The fixed routines that typed code calls. None of them runs Python code. One that gives null or
// zero has done nothing, and compiled code then exits.
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

#include "native/objects.h"

namespace pyhook::native {
namespace {

// Numbers

// The lowest value stands for any that does not fit.
Word wide_int(PyObject* object) noexcept {
  int overflow = 0;
  const Word value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow != 0 ? std::numeric_limits<Word>::min() : value;
}

// The lowest value stands for an overflow, or a negative exponent.
Word int_power(Word base, Word exponent) noexcept {
  Word result = 1;
  bool failed = exponent < 0;
  for (; exponent > 0 && !failed; exponent /= 2) {
    failed = (exponent % 2 != 0 && __builtin_mul_overflow(result, base, &result)) ||
             (exponent > 1 && __builtin_mul_overflow(base, base, &base));
  }
  return failed ? std::numeric_limits<Word>::min() : result;
}

double float_remainder(double left, double right) noexcept {
  const double rest = std::fmod(left, right);
  if (rest == 0) {
    return std::copysign(0.0, right);
  }
  return (right < 0) != (rest < 0) ? rest + right : rest;
}

double float_floor_divide(double left, double right) noexcept {
  const double rest = std::fmod(left, right);
  const double exact = (left - rest) / right - (rest != 0 && (right < 0) != (rest < 0) ? 1 : 0);
  if (exact == 0) {
    return std::copysign(0.0, left / right);
  }
  const double floor = std::floor(exact);
  return exact - floor > 0.5 ? floor + 1 : floor;
}

// Calls one of the `math` module's own functions. An error gives a NaN.
double call_math(PyObject* function, Word count, double first, double second) noexcept {
  const cpython::NoCollection no_collection;
  const std::array owned{Ref::steal(PyFloat_FromDouble(first)),
                         Ref::steal(PyFloat_FromDouble(second))};
  const std::array arguments{owned[0].get(), owned[1].get()};
  const Ref result = Ref::steal(
      owned[0] && owned[1] ? PyObject_Vectorcall(function, arguments.data(), count, nullptr)
                           : nullptr);
  PyErr_Clear();
  return result ? PyFloat_AS_DOUBLE(result.get()) : std::numeric_limits<double>::quiet_NaN();
}

// Runs one of a ufunc's own loops, from double to double.
double call_loop(PyObject* ufunc, Word index, double operand) noexcept {
  struct Head {
    PyObject head;
    std::array<int, 4> counts;
    void (**loops)(double**, const Word*, const Word*, void*);
    void** data;
  };
  const auto* const head = reinterpret_cast<Head*>(ufunc);
  std::array<double, 32> room{operand};  // NumPy's vector loops avoid operands that lie close.
  std::array operands{&room.front(), &room.back()};
  const std::array<Word, 3> count_and_strides{1, sizeof(double), sizeof(double)};
  head->loops[index](operands.data(), count_and_strides.data(), &count_and_strides[1],
                     head->data != nullptr ? head->data[index] : nullptr);
  return room.back();
}

// NumPy's floating-point errors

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

// Whether a filter may turn a RuntimeWarning into an error, which must then come on time.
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

// Zero if the errors cannot wait for the end of a loop.
Word clear_float_errors() noexcept {
  if (raised_errors() != 0) {
    std::feclearexcept(kFloatErrors);
  }
  return static_cast<Word>(!warnings_may_raise());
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

// Lists

std::span<PyObject*> items_of(PyObject* sequence) noexcept {
  return {reinterpret_cast<PyListObject*>(sequence)->ob_item,
          static_cast<std::size_t>(Py_SIZE(sequence))};
}

Word succeeded(int status) noexcept {
  if (status != 0) {
    PyErr_Clear();
  }
  return static_cast<Word>(status == 0);
}

// This and the next two take the reference to the atom.
Word store_atom(PyObject** slot, PyObject* atom) noexcept {
  Ref owned = Ref::steal(atom);
  if (*slot != nullptr && !is_atom(*slot) && Py_TYPE(*slot) != Py_TYPE(atom)) {
    return 0;
  }
  const Ref old = Ref::steal(std::exchange(*slot, owned.release()));
  return 1;
}

Word list_append(PyObject* list, PyObject* atom) noexcept {
  return succeeded(PyList_Append(list, Ref::steal(atom).get()));
}

Word list_insert(PyObject* list, Word index, PyObject* atom) noexcept {
  return succeeded(PyList_Insert(list, index, Ref::steal(atom).get()));
}

// The index is in range, and its item is an atom.
void list_delete(PyObject* list, Word index) noexcept {
  const std::span items = items_of(list);
  const Ref dropped = Ref::steal(items[index]);
  std::shift_left(items.begin() + index, items.end(), 1);
  Py_SET_SIZE(list, Py_SIZE(list) - 1);
}

PyObject* new_list(Run* run, Word size) noexcept {
  const cpython::NoCollection no_collection;
  return run->keep(PyList_New(size));
}

// A new list of `count` atoms, from `start` on by `step`, as many times over as asked.
PyObject* list_slice(Run* run, PyObject* list, Word start, Word step, Word count,
                     Word times) noexcept {
  const std::span items = items_of(list);
  Word size = 0;
  for (Word index = 0; index < count; ++index) {
    if (!is_atom(items[start + index * step])) {
      return nullptr;
    }
  }
  PyObject* const made = __builtin_mul_overflow(count, std::max<Word>(times, 0), &size)
                             ? nullptr
                             : new_list(run, size);
  PyObject** next = made != nullptr ? items_of(made).data() : nullptr;
  for (Word done = 0; made != nullptr && done < size; done += count) {
    for (Word index = 0; index < count; ++index) {
      *next++ = Ref::borrow(items[start + index * step]).release();
    }
  }
  return made;
}

// Replaces `count` atoms from `start` on with a slice of atoms, which may be of the same list.
Word list_assign(Run* run, PyObject* list, Word start, Word count, PyObject* source, Word first,
                 Word step, Word size) noexcept {
  constexpr Word kShort = 64;
  const std::span old = items_of(list).subspan(start, count);
  if (!std::ranges::all_of(old, is_atom)) {
    return 0;
  }
  if (size != count || size > kShort) {
    PyObject* const copy = list_slice(run, source, first, step, size, 1);
    if (copy == nullptr) {
      return 0;
    }
    const Word status = succeeded(PyList_SetSlice(list, start, start + count, copy));
    run->temporaries.pop_back();
    return status;
  }
  std::array<PyObject*, kShort> fresh;  // NOLINT(*-member-init): only `size` of them are used
  PyObject** const items = items_of(source).data() + first;
  for (Word index = 0; index < size; ++index) {
    fresh[index] = items[index * step];
    if (!is_atom(fresh[index])) {
      return 0;
    }
  }
  for (PyObject*& each : std::span(fresh.data(), size)) {
    each = Ref::borrow(each).release();
  }
  for (Word index = 0; index < size; ++index) {
    const Ref dropped = Ref::steal(std::exchange(old[index], fresh[index]));
  }
  return 1;
}

// Strings and iterators

Word text_character(PyObject* text, Word index) noexcept {
  return PyUnicode_READ_CHAR(text, index);
}

Word text_compare(PyObject* left, PyObject* right) noexcept {
  return left == right ? 0 : PyUnicode_Compare(left, right);
}

Word text_contains(PyObject* text, Word character) noexcept {
  return static_cast<Word>(
      PyUnicode_FindChar(text, static_cast<Py_UCS4>(character), 0, PY_SSIZE_T_MAX, 1) >= 0);
}

Word range_field(PyObject* iterator, Word field) noexcept {
  return std::bit_cast<std::array<Word, 3>>(cpython::range_state(iterator))[field];
}

// Arrays

PyObject* new_array(Run* run, PyObject* dtype, Word rank, const Word* sizes, Word zeroed) noexcept {
  using Make = PyObject* (*)(int, const Word*, PyObject*, int);
  // NumPy lets go of the GIL around `calloc`, and other threads must not run here.
  PyObject* const made = run->keep(
      numpy_entry<Make>(kEmpty)(static_cast<int>(rank), sizes, Ref::borrow(dtype).release(), 0));
  const auto* const array = reinterpret_cast<NumPyArray*>(made);
  if (made != nullptr && zeroed != 0 && std::find(sizes, sizes + rank, 0) == sizes + rank) {
    std::memset(array->data, 0, sizes[0] * array->strides[0]);
  }
  return made;
}

template <class T>
void sort(T* items, Word count) noexcept {
  std::sort(items, items + count);
}

// Leaves the item of that rank in its place, and the next lower one before it.
template <class T>
void select(T* items, Word count, Word rank) noexcept {
  std::nth_element(items, items + rank, items + count);
  if (rank > 0) {
    std::iter_swap(std::max_element(items, items + rank), items + rank - 1);
  }
}

// In the order in which NumPy adds.
template <class T>
T pairwise_sum(const T* items, Word count) noexcept {
  constexpr Word kLanes = 8;
  constexpr Word kBlock = 128;
  if (count > kBlock) {
    const Word half = count / 2 - count / 2 % kLanes;
    return pairwise_sum(items, half) + pairwise_sum(items + half, count - half);
  }
  std::array<T, kLanes> lanes{};
  Word index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    std::transform(lanes.begin(), lanes.end(), items + index, lanes.begin(), std::plus());
  }
  T total = ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) +
            ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
  for (; index < count; ++index) {
    total += items[index];
  }
  return total;
}

// Random numbers

// 53 bits from two outputs of `random.Random`'s generator, whose state follows its position.
double twister_draw(std::uint32_t* position) noexcept {
  constexpr std::uint32_t kSize = 624;
  std::uint32_t* const state = position + 1;
  const auto next = [&] {
    if (*position >= kSize) {
      for (std::uint32_t at = 0; at < kSize; ++at) {
        const std::uint32_t mixed = (state[at] & 1U << 31U) | (state[(at + 1) % kSize] & ~0U >> 1U);
        state[at] = state[(at + 397) % kSize] ^ mixed >> 1U ^ (mixed & 1U) * 0x9908B0DFU;
      }
      *position = 0;
    }
    std::uint32_t bits = state[(*position)++];
    bits ^= bits >> 11U;
    bits ^= bits << 7U & 0x9D2C5680U;
    bits ^= bits << 15U & 0xEFC60000U;
    return std::uint64_t{bits ^ bits >> 18U};
  };
  const std::uint64_t high = next() >> 5U;
  return static_cast<double>(high << 26U | next() >> 6U) * 0x1p-53;
}

double numpy_draw(double (*next_double)(void*), void* state) noexcept { return next_double(state); }

}  // namespace

std::span<const Symbol> routine_symbols() noexcept {
  using Unary = double(double);
  using Binary = double(double, double);
  static const std::vector<Symbol> all{
      symbol("find_item", cpython::find_item),
      symbol("find_global", cpython::find_global),
      symbol("find_in_class", cpython::find_in_class),
      symbol("find_attribute", cpython::find_attribute),
      symbol("find_descriptor", cpython::find_descriptor),
      symbol("find_attribute_slot", cpython::find_attribute_slot),
      symbol("wide_int", wide_int),
      symbol("int_power", int_power),
      symbol("float_remainder", float_remainder),
      symbol("float_floor_divide", float_floor_divide),
      symbol("call_math", call_math),
      symbol("call_loop", call_loop),
      symbol("float_errors", float_errors),
      symbol("clear_float_errors", clear_float_errors),
      symbol("has_lenient_errors", has_lenient_errors),
      symbol("store_atom", store_atom),
      symbol("list_append", list_append),
      symbol("list_insert", list_insert),
      symbol("list_delete", list_delete),
      symbol("new_list", new_list),
      symbol("list_slice", list_slice),
      symbol("list_assign", list_assign),
      symbol("text_character", text_character),
      symbol("text_compare", text_compare),
      symbol("text_contains", text_contains),
      symbol("range_field", range_field),
      symbol("new_array", new_array),
      symbol("sort_double", sort<double>),
      symbol("sort_i64", sort<Word>),
      symbol("select_double", select<double>),
      symbol("sum_double", pairwise_sum<double>),
      symbol("sum_float", pairwise_sum<float>),
      symbol("twister_draw", twister_draw),
      symbol("numpy_draw", numpy_draw),
      // Under names of our own, so that LLVM does not rewrite them.
      symbol<Unary>("exp", ::exp),
      symbol<Unary>("exp2", ::exp2),
      symbol<Unary>("expm1", ::expm1),
      symbol<Unary>("log", ::log),
      symbol<Unary>("log2", ::log2),
      symbol<Unary>("log10", ::log10),
      symbol<Unary>("log1p", ::log1p),
      symbol<Unary>("cbrt", ::cbrt),
      symbol<Unary>("sin", ::sin),
      symbol<Unary>("cos", ::cos),
      symbol<Unary>("tan", ::tan),
      symbol<Unary>("asin", ::asin),
      symbol<Unary>("acos", ::acos),
      symbol<Unary>("atan", ::atan),
      symbol<Unary>("sinh", ::sinh),
      symbol<Unary>("cosh", ::cosh),
      symbol<Unary>("tanh", ::tanh),
      symbol<Unary>("asinh", ::asinh),
      symbol<Unary>("acosh", ::acosh),
      symbol<Unary>("atanh", ::atanh),
      symbol<Unary>("erf", ::erf),
      symbol<Unary>("erfc", ::erfc),
      symbol<Binary>("pow", ::pow),
      symbol<Binary>("atan2", ::atan2),
      symbol<Binary>("fmod", ::fmod),
      symbol<Binary>("hypot", ::hypot),
      symbol<float(float, float)>("powf", ::powf),
  };
  return all;
}

}  // namespace pyhook::native
