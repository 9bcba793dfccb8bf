// Turns the words that an exit has spilled into the objects and frames of the interpreter.
//
// pyhook/backends/native/specialise/shapes.py writes the descriptions that are read here.
#include <bit>
#include <boost/container/small_vector.hpp>
#include <optional>

#include "cpython/elements.h"
#include "cpython/instances.h"
#include "native/exceptions.h"
#include "native/generators.h"
#include "native/lazy_arrays.h"
#include "native/objects.h"
#include "native/run.h"

namespace pyhook::native {
namespace {

enum class Shape : std::uint8_t {
  empty,
  constant,
  object,
  integer,
  real,
  complex,
  scalar,
  choice,
  tuple,
  call,
  indexed,
  view,
  unchanged,
  instance,
  cell,
  function,
  generator,
  raised,
  handled,
  unwound,
};

using References = boost::container::small_vector<Ref, 16>;

PyObject* item(PyObject* tuple, Py_ssize_t index) noexcept {
  return PyTuple_GET_ITEM(tuple, index);
}

Word number(PyObject* tuple, Py_ssize_t index) noexcept {
  Word value = 0;
  return cpython::read_small(item(tuple, index), value) ? value
                                                        : PyLong_AsSsize_t(item(tuple, index));
}

std::span<PyObject*> items(PyObject* tuple, Py_ssize_t first = 0) noexcept {
  return std::span(PySequence_Fast_ITEMS(tuple), PyTuple_GET_SIZE(tuple)).subspan(first);
}

Shape kind_of(PyObject* shape) noexcept { return static_cast<Shape>(number(shape, 0)); }

// A shape that occurs twice gives one object, so aliases stay aliases.
class Boxer {
 public:
  explicit Boxer(const Word* words) noexcept : words_(words) {}

  // This one can make exceptions. They belong to the frame that is on top by then.
  Boxer(const Word* words, Run& run) noexcept : words_(words), run_(&run) {}

  Ref box(PyObject* shape) noexcept {
    const Shape kind = kind_of(shape);
    if (kind == Shape::empty || PyErr_Occurred() != nullptr) {
      return {};
    }
    if (kind == Shape::constant || kind == Shape::object) {
      return Ref::borrow(kind == Shape::constant ? item(shape, 1) : pointer(shape, 1));
    }
    for (const auto& [known, object] : made_) {
      if (known == shape) {
        return object;
      }
    }
    Ref object = make(kind, shape);
    made_.emplace_back(shape, object);
    return object;
  }

 private:
  [[nodiscard]] Word word(PyObject* shape, Py_ssize_t index) const noexcept {
    return words_[number(shape, index)];
  }
  [[nodiscard]] double real(PyObject* shape, Py_ssize_t index) const noexcept {
    return std::bit_cast<double>(word(shape, index));
  }
  [[nodiscard]] PyObject* pointer(PyObject* shape, Py_ssize_t index) const noexcept {
    return std::bit_cast<PyObject*>(word(shape, index));
  }

  Ref make(Shape kind, PyObject* shape) noexcept {
    switch (kind) {
      case Shape::integer:
        return Ref::steal(PyTuple_GET_SIZE(shape) == 2
                              ? cpython::new_int(word(shape, 1))
                              : make_long({word(shape, 1), word(shape, 2), word(shape, 3)}));
      case Shape::real:
        return Ref::steal(cpython::new_float(real(shape, 1)));
      case Shape::complex:
        return Ref::steal(PyComplex_FromDoubles(real(shape, 1), real(shape, 2)));
      case Shape::scalar:
        return make_scalar(item(shape, 1), std::array{word(shape, 2), word(shape, 3)});
      case Shape::choice:
        return box(item(shape, 2 + word(shape, 1)));
      case Shape::tuple:
        return tuple(items(shape, 1));
      case Shape::call:
        return call(item(shape, 1), items(shape, 2));
      case Shape::indexed: {
        Ref iterator = box(item(shape, 1));
        if (iterator) {
          reinterpret_cast<SequenceIterator*>(iterator.get())->index = word(shape, 2);
        }
        return iterator;
      }
      case Shape::instance: {
        const Ref parts = tuple(items(shape, 3));
        for (PyObject*& part : parts ? items(parts.get()) : std::span<PyObject*>()) {
          part = Ref::borrow(part).release();
        }
        return parts ? cpython::make_instance(cpython::as_type(item(shape, 1)), item(shape, 2),
                                              items(parts.get()).data())
                     : Ref();
      }
      case Shape::generator:
        return generator(shape);
      case Shape::raised:
        return raised(shape);
      case Shape::unwound:
        return unwound(shape);
      case Shape::handled:
        return start_handling(box(item(shape, 1)));
      case Shape::cell:
        return Ref::steal(PyCell_New(box(item(shape, 1)).get()));
      case Shape::function:
        return function(shape);
      default:
        return view(shape);
    }
  }

  Ref tuple(std::span<PyObject*> shapes) noexcept {
    Ref made = Ref::steal(PyTuple_New(std::ssize(shapes)));
    for (Py_ssize_t index = 0; made && index < std::ssize(shapes); ++index) {
      Ref object = box(shapes[index]);
      if (!object) {
        return {};
      }
      PyTuple_SET_ITEM(made.get(), index, object.release());
    }
    return made;
  }

  Ref call(PyObject* callable, std::span<PyObject*> shapes) noexcept {
    // `box` keeps what it makes, and the rest is borrowed from the frames.
    boost::container::small_vector<PyObject*, 8> arguments;
    for (PyObject* const shape : shapes) {
      if (arguments.emplace_back(box(shape).get()) == nullptr) {
        return {};
      }
    }
    return Ref::steal(PyObject_Vectorcall(callable, arguments.data(), arguments.size(), nullptr));
  }

  Ref unwound(PyObject* shape) noexcept {
    boost::container::small_vector<PyObject*, 16> parts;
    for (PyObject* const each : items(shape, 1)) {
      parts.push_back(box(each).release());
    }
    return Ref::steal(new_unwound(parts));
  }

  // The class, the word of the offset at which the frame has met it, the object, and the frames
  // that it has left.
  Ref raised(PyObject* shape) noexcept {
    const Ref made = box(item(shape, 3));
    const Ref left = box(item(shape, 4));
    if (!left) {
      return {};
    }
    run_->top->frame.locate(static_cast<int>(word(shape, 2)));
    return with_traceback(*run_, item(shape, 1), made.get(), left.get());
  }

  // The code, the flags of its fields, the function that makes it, and the fields.
  Ref function(PyObject* shape) noexcept {
    const Ref maker = box(item(shape, 3));
    Ref made = Ref::steal(maker ? make_function(item(shape, 1), maker.get()) : nullptr);
    for (Py_ssize_t index = 0; made && index < Py_SIZE(item(shape, 2)); ++index) {
      cpython::set_function_field(cpython::as_function(made.get()),
                                  PyBytes_AS_STRING(item(shape, 2))[index],
                                  box(item(shape, 4 + index)).release());
    }
    return made;
  }

  // A script, the step at which it has stopped, the function that made it, and its slots.
  Ref generator(PyObject* shape) noexcept {
    std::vector<Ref> owned;
    std::vector<PyObject*> parts;
    for (PyObject* const each : items(shape, 3)) {
      parts.push_back(owned.emplace_back(box(each)).get());
    }
    const auto* const script = static_cast<Script*>(PyLong_AsVoidPtr(item(shape, 1)));
    return PyErr_Occurred() == nullptr ? make_generator(*script, script->steps[number(shape, 2)],
                                                        parts[0], parts.data() + 1)
                                       : Ref();
  }

  // The dtype, and then the words of the owner, the flags, the data, the sizes and the strides.
  Ref view(PyObject* shape) const noexcept {
    using Make = PyObject* (*)(PyTypeObject*, PyObject*, int, const Word*, const Word*, void*, int,
                               PyObject*);
    constexpr Py_ssize_t kFirstSize = 5;
    std::vector<Word> extents;
    for (Py_ssize_t index = kFirstSize; index < PyTuple_GET_SIZE(shape); ++index) {
      extents.push_back(word(shape, index));
    }
    const int rank = static_cast<int>(extents.size() / 2);
    const Ref array = Ref::steal(numpy_entry<Make>(kNewFromDescr)(
        numpy_entry<PyTypeObject*>(kArrayType), Ref::borrow(item(shape, 1)).release(), rank,
        extents.data(), extents.data() + rank, pointer(shape, 4), static_cast<int>(word(shape, 3)),
        nullptr));
    const auto set_base = numpy_entry<int (*)(PyObject*, PyObject*)>(kSetBaseObject);
    return array && set_base(array.get(), Ref::borrow(pointer(shape, 2)).release()) == 0 ? array
                                                                                         : Ref();
  }

  const Word* words_;
  Run* run_ = nullptr;
  boost::container::small_vector<std::pair<PyObject*, Ref>, 8> made_;
};

// A frame is (script, step or -1, function, slots). Without a step, it has just run a generic
// form, whose results stay.
void restore_frame(Run& run, Word level, PyObject* frame, Boxer& boxer,
                   References& displaced) noexcept {
  auto* const script = static_cast<Script*>(PyLong_AsVoidPtr(item(frame, 0)));
  Activation* activation = run.at_level(level);
  if (activation == nullptr) {
    const cpython::ErrorSetAside earlier_failure;
    activation = &run.push(boxer.box(item(frame, 2)).get(), *script);
  }
  const Word step = number(frame, 1);
  const std::span<PyObject*> shapes = items(item(frame, 3));
  const Word end = step < 0 ? std::ssize(shapes) : script->variables + script->stack_size;
  for (Word index = 0; index < end; ++index) {
    const bool is_described = index < std::ssize(shapes);
    if (index < script->variables && activation->is_changed(index)) {
      activation->stored[index] = activation->variable(index);  // A callee has set it.
      continue;
    }
    if (is_described && kind_of(shapes[index]) == Shape::unchanged) {
      continue;
    }
    Ref object = is_described ? boxer.box(shapes[index]) : Ref();
    PyObject*& slot = activation->frame.slots()[index];
    Ref old = index < script->variables ? activation->exchange(index, std::move(object))
                                        : Ref::steal(std::exchange(slot, object.release()));
    if (old) {
      displaced.push_back(std::move(old));
    }
  }
  if (step >= 0) {
    activation->go_to(&script->steps[step]);
  }
}

PyObject* box_error(Run* run, PyObject* shape, const Word* words) noexcept {
  const cpython::NoCollection no_collection;
  return or_abort(Boxer(words, *run).box(shape).release());
}

const Routines kRoutines{symbol("box_error", box_error)};

}  // namespace

// Most are unions, whose option at hand has no parts.
Ref box_shape(PyObject* shape, const Word* words) noexcept {
  while (kind_of(shape) == Shape::choice) {
    shape = item(shape, 2 + words[number(shape, 1)]);
  }
  switch (kind_of(shape)) {
    case Shape::empty:
      return {};
    case Shape::constant:
      return Ref::borrow(item(shape, 1));
    case Shape::object:
      return Ref::borrow(std::bit_cast<PyObject*>(words[number(shape, 1)]));
    case Shape::integer:
      return Py_SIZE(shape) == 2
                 ? Ref::steal(cpython::new_int(words[number(shape, 1)]))
                 : Ref::steal(make_long({words[number(shape, 1)], words[number(shape, 2)],
                                         words[number(shape, 3)]}));
    case Shape::real:
      return Ref::steal(cpython::new_float(std::bit_cast<double>(words[number(shape, 1)])));
    default:
      return Boxer(words).box(shape);
  }
}

Outcome restore_frames(Run& run) noexcept {
  // Nothing is freed, and so no Python runs, until the frames own all that was borrowed.
  References displaced;
  std::optional<cpython::ErrorSetAside> earlier_error;
  if (run.outcome < 0) {
    earlier_error.emplace();
  }
  {
    const cpython::NoCollection no_collection;
    Word level = run.base;
    for (const Word* end = run.spilled.data() + run.spilled.size(); end != run.spilled.data();) {
      const Spill spill(end);
      PyObject* const frames = item(spill.variant.exits, spill.check);
      end = spill.words;
      Boxer boxer(end, run);
      for (PyObject* const frame : items(frames, 1)) {
        restore_frame(run, level++, frame, boxer, displaced);
      }
      for (PyObject* const owned : items(item(frames, 0))) {
        displaced.push_back(Ref::steal(std::bit_cast<PyObject*>(end[PyLong_AsSsize_t(owned)])));
      }
    }
  }
  Outcome outcome = std::exchange(run.outcome, kPending);
  Ref raised;
  if (PyErr_Occurred() != nullptr) {
    raised = cpython::catch_exception();
    outcome = kRaised;
  }
  run.spilled.clear();
  fill_lazy_arrays(run);
  run.drain();
  displaced.clear();
  earlier_error.reset();
  if (raised) {
    cpython::restore_exception(std::move(raised));
  }
  return outcome;
}

}  // namespace pyhook::native
