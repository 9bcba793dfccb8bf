// Routines that make, look into and free objects.
#include <bit>

#include "native/objects.h"

namespace pyhook::native {
namespace {

Word range_field(PyObject* iterator, Word field) noexcept {
  return std::bit_cast<std::array<Word, 3>>(cpython::range_state(iterator))[field];
}

const Routines kRoutines{
    symbol("find_item", cpython::find_item),
    symbol("find_global", cpython::find_global),
    symbol("find_in_class", cpython::find_in_class),
    symbol("find_attribute", cpython::find_attribute),
    symbol("find_descriptor", cpython::find_descriptor),
    symbol("find_attribute_slot", cpython::find_attribute_slot),
    symbol("range_field", range_field),
};

}  // namespace
}  // namespace pyhook::native
