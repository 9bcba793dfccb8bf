// Routines on an `OrderedDict`. Each makes sure that CPython's own code can run no Python.
#include "cpython/ordered_dicts.h"

#include "native/containers.h"

namespace pyhook::native {
namespace {

// This pins what the dict has under the key.
bool may_change(PyObject* dict, PyObject* key, Pins& pins) noexcept {
  const cpython::DictEntry entry = cpython::find_to_change(dict, {key, 0});
  const auto is_plain = [](PyObject* each, PyObject* /*value*/) {
    return cpython::is_plain(each, Use::key);
  };
  return entry.is_found != kUnknown && is_plain(key, nullptr) &&
         (!cpython::may_index_again(dict, entry.is_found == kNo ? key : nullptr) ||
          all_in_dict(dict, is_plain)) &&
         pins.add(entry.key) && pins.add(entry.value);
}

Word ordered_store(Run* run, PyObject* dict, PyObject* key, PyObject* value) noexcept {
  Pins pins(run);
  return may_change(dict, key, pins) ? succeeded(PyODict_SetItem(dict, key, value)) : 0;
}

// For a method whose operands are the dict and then a key. Gives a new reference.
PyObject* ordered_call(Run* run, PyObject* method, PyObject* const* operands, Word count) noexcept {
  Pins pins(run);
  const Allocating allocating(run);
  return may_change(operands[0], operands[1], pins)
             ? or_clear(PyObject_Vectorcall(method, operands, count, nullptr))
             : nullptr;
}

PyObject* ordered_pop_item(Run* run, PyObject* method, PyObject* dict, Word is_last) noexcept {
  Pins pins(run);
  const Allocating allocating(run);
  PyObject* const key = cpython::end_of_order(dict, is_last != 0);
  const std::array operands{dict, is_last != 0 ? Py_True : Py_False};
  const bool is_there = key != nullptr && cpython::find_in_dict(dict, {key, 0}).is_found == kYes;
  return is_there && may_change(dict, key, pins)
             ? or_clear(PyObject_Vectorcall(method, operands.data(), operands.size(), nullptr))
             : nullptr;
}

const Routines kRoutines{symbol("ordered_store", ordered_store),
                         symbol("ordered_call", ordered_call),
                         symbol("ordered_pop_item", ordered_pop_item)};

}  // namespace
}  // namespace pyhook::native
