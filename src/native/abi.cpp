// The numbers that the translator takes from C++, so that it repeats none of them.
#include <array>
#include <cstddef>

#include "native/call.h"
#include "native/kernel.h"
#include "native/list.h"
#include "tensors/numpy.h"

namespace pyhook::native {
namespace {

struct Constant {
  template <class Number>
  constexpr Constant(const char* its_name, Number number) noexcept
      : name(its_name), value(static_cast<long>(number)) {}

  const char* name;
  long value;
};

// Compiled code counts offsets in words.
constexpr std::size_t in_words(std::size_t bytes) noexcept { return bytes / sizeof(Word); }

using Form = ValueLayout::Form;

constexpr auto kConstants = std::to_array<Constant>({
    {"form_constant", Form::constant},
    {"form_boolean", Form::boolean},
    {"form_integer", Form::integer},
    {"form_real", Form::real},
    {"form_complex", Form::complex},
    {"form_scalar", Form::scalar},
    {"form_array", Form::array},
    {"form_buffer", Form::buffer},
    {"form_tuple", Form::tuple},
    {"form_call", Form::call},
    {"form_choice", Form::choice},
    {"form_list", Form::list},
    {"form_boxed", Form::boxed},
    {"array_flags", ArrayWords::kFlags},
    {"array_data", ArrayWords::kData},
    {"array_sizes", ArrayWords::kSizes},
    {"array_is_outside", ArrayWords::kOutside},
    {"array_is_view", ArrayWords::kView},
    {"buffer_data", BufferWords::kData},
    {"buffer_length", BufferWords::kLength},
    {"buffer_width", BufferWords::kWidth},
    {"ndarray_data", in_words(offsetof(numpy::Array, data))},
    {"list_size", in_words(offsetof(List, size))},
    {"list_capacity", in_words(offsetof(List, capacity))},
    {"list_items", in_words(offsetof(List, items))},
    {"call_stack_limit", in_words(offsetof(RecursionLimits, stack_limit))},
    {"call_depth_limit", in_words(offsetof(RecursionLimits, depth_limit))},
    {"call_entries", in_words(offsetof(RecursionLimits, entries))},
    {"effect_wrote_array", Effects::kWroteArray},
    {"effect_irreversible", Effects::kIrreversible},
    {"exposure_none", Exposure::none},
    {"exposure_python", Exposure::python},
    {"exposure_output", Exposure::output},
});

static_assert(ArrayWords::kOwner == 0 && ArrayWords::kFlags == 1 && ArrayWords::kData == 2,
              "compiled code builds an array's words in this order");
static_assert(offsetof(List, references) == 0, "compiled code counts references in the first word");
static_assert(ArrayWords::kOutside == Effects::kWroteArray, "a store uses the flag as its effect");

}  // namespace

Ref abi_constants() noexcept {
  Ref constants = Ref::steal(PyDict_New());
  for (const auto& [name, value] : kConstants) {
    const Ref number = constants ? Ref::steal(PyLong_FromLong(value)) : Ref();
    if (!number || PyDict_SetItemString(constants.get(), name, number.get()) != 0) {
      return {};
    }
  }
  return constants;
}

}  // namespace pyhook::native
