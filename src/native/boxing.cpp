// Routines that make objects. They take the references to the parts, and give a new one.
#include <bit>

#include "cpython/generators.h"
#include "cpython/instances.h"
#include "cpython/ranges.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

// The next generic form raises the MemoryError, so that boxing needs no check of its own.
PyObject* or_note_failure(Run* run, PyObject* object) noexcept {
  if (object == nullptr && PyErr_Occurred() != nullptr) [[unlikely]] {
    PyErr_Clear();
    run->out_of_memory = true;
    return Ref::borrow(Py_None).release();
  }
  return object;
}

PyObject* box_int(Run* run, Word value) noexcept {
  return or_note_failure(run, cpython::new_int(value));
}

PyObject* box_long(Run* run, Word low, Word middle, Word high) noexcept {
  return or_note_failure(run, make_long({low, middle, high}));
}

PyObject* box_float(Run* run, double value) noexcept {
  return or_note_failure(run, cpython::new_float(value));
}

PyObject* box_complex(Run* run, double real, double imaginary) noexcept {
  return or_note_failure(run, PyComplex_FromDoubles(real, imaginary));
}

// A variable keeps the object that it has, if that is the same float, since a NaN is found by it.
PyObject* box_float_variable(Run* run, Activation* activation, Word index, double value) noexcept {
  PyObject* const old = activation->variable(index);
  const bool is_same = old != nullptr && PyFloat_CheckExact(old) &&
                       std::bit_cast<Word>(PyFloat_AS_DOUBLE(old)) == std::bit_cast<Word>(value);
  return is_same ? Ref::borrow(old).release() : box_float(run, value);
}

PyObject* box_scalar(Run* run, PyObject* type, Word bits) noexcept {
  return or_note_failure(run, make_scalar(type, std::span(&bits, 1)).release());
}

PyObject* box_number(Run* run, Word is_float, Word integer, double real) noexcept {
  return is_float != 0 ? box_float(run, real) : box_int(run, integer);
}

// A number of this class. With no class, the bits are a borrowed object or null.
PyObject* box_either(Run* run, PyObject* type, Word bits) noexcept {
  if (type == nullptr) {
    return Ref::borrow(std::bit_cast<PyObject*>(bits)).release();
  }
  if (type == as_object(&PyFloat_Type)) {
    return box_float(run, std::bit_cast<double>(bits));
  }
  return type == as_object(&PyLong_Type) ? box_int(run, bits) : box_scalar(run, type, bits);
}

PyObject* box_character(Run* run, Word code) noexcept {
  return or_note_failure(run, cpython::new_character(code));
}

PyObject* box_tuple(Run* run, PyObject* const* parts, Word count) noexcept {
  run->note_allocation();
  return or_note_failure(run, cpython::new_tuple(std::span(parts, count)));
}

PyObject* box_list(Run* run, PyObject* const* parts, Word count) noexcept {
  run->note_allocation();
  PyObject* const list = or_abort(cpython::new_list(count));
  std::copy_n(parts, count, items_of(list).begin());
  return list;
}

// Of any subclass of `tuple`.
PyObject* box_named_tuple(Run* run, PyTypeObject* type, PyObject* const* parts,
                          Word count) noexcept {
  const Allocating allocating(run);
  PyObject* const tuple = or_abort(type->tp_alloc(type, count));
  std::copy_n(parts, count, PySequence_Fast_ITEMS(tuple));
  cpython::forget_hash(tuple);
  return tuple;
}

PyObject* box_slice(Run* run, PyObject* start, PyObject* stop, PyObject* step) noexcept {
  const Allocating allocating(run);
  const std::array parts{Ref::steal(start), Ref::steal(stop), Ref::steal(step)};
  return or_note_failure(run, PySlice_New(start, stop, step));
}

PyObject* box_method(Run* run, PyObject* function, PyObject* owner) noexcept {
  const Allocating allocating(run);
  return or_note_failure(run, PyMethod_New(Ref::steal(function).get(), Ref::steal(owner).get()));
}

// The descriptor is borrowed.
PyObject* box_builtin_method(Run* run, PyObject* descriptor, PyObject* owner) noexcept {
  const Allocating allocating(run);
  const Ref owned = Ref::steal(owner);
  return or_note_failure(
      run, Py_TYPE(descriptor)->tp_descr_get(descriptor, owner, as_object(Py_TYPE(owner))));
}

// What follows would write into these three, so there is no going on without them.
PyObject* box_cell(Run* run, PyObject* contents) noexcept {
  const Allocating allocating(run);
  return or_abort(PyCell_New(Ref::steal(contents).get()));
}

// The code and the function that makes it are borrowed.
PyObject* box_function(Run* run, PyObject* code, PyObject* maker) noexcept {
  const Allocating allocating(run);
  return or_abort(make_function(code, maker));
}

PyObject* box_instance(Run* run, PyObject* cls, PyObject* places, PyObject* const* parts) noexcept {
  const Allocating allocating(run);
  return or_abort(cpython::make_instance(cpython::as_type(cls), places, parts).release());
}

// Of a generator expression.
PyObject* box_generator(Run* run, PyObject* function, PyObject* iterator) noexcept {
  const Allocating allocating(run);
  Ref made = cpython::Generator::make(run->thread, function, std::span(&iterator, 1));
  run->drop(function);
  run->drop(iterator);
  return or_note_failure(run, made.release());
}

// The class is borrowed. It is a builtin, whatever the sequence's own is by now.
PyObject* box_indexing(Run* run, PyTypeObject* cls, PyObject* sequence, Word index) noexcept {
  const Allocating allocating(run);
  PyObject* const iterator = or_abort(cls->tp_iter(Ref::steal(sequence).get()));
  reinterpret_cast<SequenceIterator*>(iterator)->index = index;
  return iterator;
}

PyObject* box_range(Run* run, Word start, Word stop, Word step) noexcept {
  const std::array bounds{Ref::steal(or_abort(cpython::new_int(start))),
                          Ref::steal(or_abort(cpython::new_int(stop))),
                          Ref::steal(or_abort(cpython::new_int(step)))};
  const std::array operands{bounds[0].get(), bounds[1].get(), bounds[2].get()};
  return or_note_failure(run, PyObject_Vectorcall(as_object(&PyRange_Type), operands.data(),
                                                  operands.size(), nullptr));
}

// An iterator over a range with a step of one.
PyObject* box_counting(Run* run, Word start, Word stop) noexcept {
  constexpr Word kTame = 1ULL << 61U;
  if (std::max(start, stop) < kTame && std::min(start, stop) > -kTame) {
    return or_note_failure(
        run, cpython::new_range_iterator({start, 1, std::max<Word>(stop - start, 0)}));
  }
  return or_note_failure(run, PyObject_GetIter(Ref::steal(box_range(run, start, stop, 1)).get()));
}

PyObject* box(Run* run, PyObject* shape, const Word* words) noexcept {
  const Allocating allocating(run);
  return or_note_failure(run, box_shape(shape, words).release());
}

const Routines kRoutines{
    symbol("box_int", box_int),
    symbol("box_long", box_long),
    symbol("box_float", box_float),
    symbol("box_complex", box_complex),
    symbol("box_float_variable", box_float_variable),
    symbol("box_scalar", box_scalar),
    symbol("box_number", box_number),
    symbol("box_either", box_either),
    symbol("box_character", box_character),
    symbol("box_tuple", box_tuple),
    symbol("box_list", box_list),
    symbol("box_slice", box_slice),
    symbol("box_method", box_method),
    symbol("box_generator", box_generator),
    symbol("box_indexing", box_indexing),
    symbol("box_range", box_range),
    symbol("box_counting", box_counting),
    symbol("box_builtin_method", box_builtin_method),
    symbol("box_cell", box_cell),
    symbol("box_function", box_function),
    symbol("box_instance", box_instance),
    symbol("box", box),
    symbol("set_function_field", cpython::set_function_field),
    symbol("box_named_tuple", box_named_tuple),
};

}  // namespace
}  // namespace pyhook::native
