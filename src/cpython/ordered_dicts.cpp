#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/ordered_dicts.h"

namespace pyhook::cpython {
namespace {

// CPython keeps this layout to itself. Each node of the order starts with its key.
struct OrderedDict {
  PyDictObject dict;
  PyObject** first;
  PyObject** last;
  void* nodes_by_index;
  std::size_t indexed_size;
  const PyDictKeysObject* indexed_keys;
};

}  // namespace

PyObject* end_of_order(PyObject* dict, bool is_last) noexcept {
  const auto* const own = reinterpret_cast<OrderedDict*>(dict);
  PyObject* const* const node = is_last ? own->last : own->first;
  return node != nullptr ? *node : nullptr;
}

bool may_index_again(PyObject* dict, PyObject* added) noexcept {
  const auto* const own = reinterpret_cast<OrderedDict*>(dict);
  const PyDictKeysObject* const keys = own->dict.ma_keys;
  const bool must_grow =
      added != nullptr &&
      (keys->dk_usable <= 0 || (DK_IS_UNICODE(keys) && !PyUnicode_CheckExact(added)));
  return must_grow || own->indexed_keys != keys ||
         own->indexed_size != std::size_t{1} << keys->dk_log2_size;
}

}  // namespace pyhook::cpython
