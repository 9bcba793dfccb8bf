#include "native/profile.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "cpython/generators.h"
#include "cpython/instances.h"
#include "native/adaptors.h"

namespace pyhook::native {
namespace {

// What tells apart the guesses for values of one type.
std::uintptr_t detail_of(PyObject* value) noexcept {
  constexpr Py_ssize_t kLongTuple = 33;
  constexpr std::array<std::size_t, 4> kBits{30, 63, 126, 190};  // as Unit.sampled has them
  const auto address = [](const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); };
  PyTypeObject* const type = Py_TYPE(value);
  if (type == &PyLong_Type) {
    if (cpython::digit_count(value) <= 1) {
      return 0;
    }
    const auto bits = static_cast<std::size_t>(_PyLong_NumBits(value));
    return std::ranges::count_if(kBits, [bits](std::size_t most) { return bits > most; });
  }
  if (type == &PyUnicode_Type || type == &PyList_Type || type == &PyDict_Type ||
      type == &PyBool_Type || value == Py_None) {
    return 0;
  }
  if (type == &PyFloat_Type) {
    return static_cast<std::uintptr_t>(std::isnan(PyFloat_AS_DOUBLE(value)));
  }
  if (type == &PyTuple_Type) {
    return std::min(Py_SIZE(value), kLongTuple);
  }
  if (type == &PyFunction_Type) {
    return address(cpython::as_function(value)->func_code);
  }
  if (type == &PyGen_Type) {
    const cpython::Generator generator(value);
    return generator.has_ended() ? 0 : address(generator.code());
  }
  if (type == &PyMethod_Type) {
    return detail_of(PyMethod_GET_FUNCTION(value));
  }
  if (PyCFunction_CheckExact(value) || PyCMethod_CheckExact(value)) {
    return address(reinterpret_cast<PyCFunctionObject*>(value)->m_ml);
  }
  if (is_array(value)) {
    const auto* const array = reinterpret_cast<NumPyArray*>(value);
    return address(array->dtype) + std::uintptr_t{2} * array->rank + array->flags % 2;
  }
  if (type->tp_dealloc == shared.free_instance) {
    return cpython::storage_of(value);
  }
  if (type->tp_iternext != nullptr && is_adaptor(value)) {
    return 1;
  }
  return type->tp_call != nullptr || type == &PyModule_Type ? address(value) : 0;
}

// The evaluator cannot go on with a generator before its next yield, however far off that is.
bool is_current(const Kernel& kernel, const Script& script, const Heat& heat) noexcept {
  const bool is_allowed = kernel.compiles || (!script.stops.empty() && !kernel.has_stopped);
  return is_allowed && !kernel.is_waiting && heat.epoch == kernel.epoch && heat.turns >= 2;
}

bool is_hot(const Kernel& kernel, const Script& script, const Heat& heat,
            bool stands_alone) noexcept {
  constexpr Word kTypicalTurns = 16;
  const Word wait = heat.turns < kTypicalTurns ? 4 : stands_alone ? 1 : 3;
  return is_current(kernel, script, heat) && heat.total >= wait * kernel.warm_up + script.price;
}

// Whether the script is still stepped after a compile that could have taken it in. In a flat
// profile, each of many functions would otherwise wait for a whole warm-up of its own.
bool is_overdue(const Kernel& kernel, Script& script, const Heat& heat, Word wait) noexcept {
  Backlog& backlog = script.backlog;
  if (std::exchange(backlog.epoch, kernel.epoch) != kernel.epoch) {
    backlog.carried = backlog.total;
  }
  // A long script takes longer to compile, and to profile.
  constexpr Word kStepsPerWarmUp = 500;
  const Word warm_ups = wait + std::ssize(script.steps) / kStepsPerWarmUp;
  const Word little = kernel.warm_up / 64;
  return is_current(kernel, script, heat) &&
         backlog.total >= warm_ups * kernel.warm_up + script.price &&
         std::min({backlog.carried, backlog.total - backlog.carried, heat.total}) >= little;
}

Urgency urgency_of(const Kernel& kernel, Script& script, const Heat& heat, bool stands_alone,
                   Word wait) noexcept {
  return is_hot(kernel, script, heat, stands_alone) ? Urgency::hot
         : is_overdue(kernel, script, heat, wait)   ? Urgency::overdue
                                                    : Urgency::none;
}

}  // namespace

Word steps_for_array(PyObject* value) noexcept {
  constexpr Word kElementsPerStep = 8;
  constexpr Word kMostSteps = 1'000'000;
  if (!is_array(value)) {
    return 0;
  }
  const auto* const array = reinterpret_cast<NumPyArray*>(value);
  const Word count =
      std::accumulate(array->sizes, array->sizes + array->rank, Word{1}, std::multiplies());
  return std::min(count / kElementsPerStep, kMostSteps);
}

bool sample(Run& run, Script& script, Step& step, PyObject* const* values) noexcept {
  for (std::size_t place = 0; place < step.samples.size(); ++place) {
    Samples& samples = step.samples[place];
    PyObject* const value = values[place];
    // A program on large arrays has few steps, so a new array counts for the time that it took.
    if (const Word steps = value != nullptr && Py_REFCNT(value) == 1 ? steps_for_array(value) : 0) {
      run.kernel->clock += reinterpret_cast<NumPyArray*>(value)->base == nullptr ? steps : 0;
    }
    if (value == nullptr || samples.count == samples.kinds.size()) {
      continue;
    }
    const Samples::Kind kind{Py_TYPE(value), detail_of(value)};
    if (std::ranges::count(std::span(samples.kinds.data(), samples.count), kind) == 0 &&
        run.may_compile()) [[unlikely]] {
      samples.kinds[samples.count++] = kind;
      if (!run.ask("sampled", "OnnO", script.owner, &step - script.steps.data(), place, value)) {
        return false;
      }
    }
  }
  return true;
}

void add_heat(const Kernel& kernel, Heat& heat, const Activation& activation) noexcept {
  const Word steps = kernel.clock - std::max({heat.last, activation.born, kernel.epoch});
  heat = heat.epoch == kernel.epoch ? heat : Heat{};
  heat = {kernel.epoch, heat.total + steps, heat.turns + 1, kernel.clock, heat.stay + steps};
}

Urgency urgency_of_start(const Kernel& kernel, Script& script, bool stands_alone) noexcept {
  return urgency_of(kernel, script, script.heat, stands_alone, 1);
}

Urgency urgency_of_loop(const Kernel& kernel, Script& script, const Step& header) noexcept {
  constexpr Word kLongStay = 50;  // a share of the warm-up
  const bool stays_long = header.heat.stay * kLongStay >= kernel.warm_up;
  return urgency_of(kernel, script, header.heat, stays_long, 2 + header.depth);
}

void begin_compile(Kernel& kernel, Script& script, Urgency urgency) noexcept {
  // One that is only overdue must not hold back its callers.
  kernel.epoch = urgency == Urgency::hot ? kernel.clock : kernel.epoch;
  script.backlog = {};
}

}  // namespace pyhook::native
