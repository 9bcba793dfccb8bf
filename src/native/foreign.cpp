// Routines for calls of other libraries' own machine code.
#include "native/objects.h"

namespace pyhook::native {
namespace {

// Runs one of a ufunc's own loops, from up to four doubles to one.
double call_loop(PyObject* ufunc, Word index, double first, double second, double third,
                 double fourth) noexcept {
  struct Head {
    PyObject head;
    int inputs;
    std::array<int, 3> other_counts;
    void (**loops)(double**, const Word*, const Word*, void*);
    void** data;
  };
  const auto* const head = reinterpret_cast<Head*>(ufunc);
  // NumPy's vector loops avoid an output that lies close to an input.
  std::array<double, 32> room;  // NOLINT(*-member-init)
  std::ranges::copy(std::array{first, second, third, fourth}, room.begin());
  std::array operands{room.data(), &room[1], &room[2], &room[3], &room.back()};
  operands[head->inputs] = &room.back();
  static constexpr Word kCount = 1;
  static constexpr std::array<Word, 5> kStrides{8, 8, 8, 8, 8};
  head->loops[index](operands.data(), &kCount, kStrides.data(),
                     head->data != nullptr ? head->data[index] : nullptr);
  return room.back();
}

// Whether a function that is written in C, and runs no Python, gives something equal to that.
Word gives(PyObject* function, PyObject* expected) noexcept {
  const cpython::NoCollection no_collection;
  const Ref result = Ref::steal(PyObject_CallNoArgs(function));
  const bool is_equal = result && PyObject_RichCompareBool(result.get(), expected, Py_EQ) == 1;
  PyErr_Clear();
  return static_cast<Word>(is_equal);
}

Word has_value(PyObject* dict, PyObject* wanted) noexcept {
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, nullptr, &value) != 0;) {
    if (value == wanted) {
      return 1;
    }
  }
  return 0;
}

const Routines kRoutines{
    symbol("call_loop", call_loop),
    symbol("call_numpy_loop", call_loop),  // Such a loop never asks for the GIL.
    symbol("gives", gives),
    symbol("has_value", has_value),
};

}  // namespace
}  // namespace pyhook::native
