#include "cpython/internals.h"
// internals.h goes first.
#include "cpython/ordered_dicts.h"
#include "cpython/small_dicts.h"
#include "cpython/tables.h"

namespace pyhook::cpython {
namespace {

// CPython keeps these layouts to itself.
struct Node {
  PyObject* key;
  Py_hash_t hash;
  Node* next;
  Node* previous;
};

struct OrderedDict {
  PyDictObject dict;
  Node* first;
  Node* last;
  Node** nodes_by_index;
  std::size_t indexed_size;
  const PyDictKeysObject* indexed_keys;
  std::size_t changes;
};

struct Iterator {
  static constexpr unsigned kReversed = 1;
  static constexpr unsigned kKeys = 2;
  static constexpr unsigned kValues = 4;

  PyObject head;
  unsigned kind;
  OrderedDict* dict;  // null once it has ended
  Py_ssize_t size;
  std::size_t changes;
  PyObject* next_key;
};

// The place of this very key among the dict's entries, or -1.
Py_ssize_t index_of(OrderedDict& own, PyObject* key) noexcept {
  static Py_ssize_t last = 0;  // Mostly the keys come in the order of the entries.
  const auto words = own_entries(as_object(&own.dict));
  const auto key_at = [&words](Py_ssize_t index) {
    return words.words[(index + 1) * words.stride - 2];
  };
  if (words.stride == 0 || !is_plain(key, Use::key)) {
    return -1;
  }
  ++last;
  if (last >= own.dict.ma_keys->dk_nentries || key_at(last) != key) {
    const DictEntry entry = find_in_dict(as_object(&own.dict), {key, 0});
    last = entry.key == key
               ? (entry.slot - words.words.data()) / static_cast<Py_ssize_t>(words.stride)
               : -1;
  }
  return last;
}

}  // namespace

PyObject* end_of_order(PyObject* dict, bool is_last) noexcept {
  const auto* const own = reinterpret_cast<OrderedDict*>(dict);
  const Node* const node = is_last ? own->last : own->first;
  return node != nullptr ? node->key : nullptr;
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

Ordered next_in_order(PyObject* iterator) noexcept {
  auto& over = *reinterpret_cast<Iterator*>(iterator);
  if (over.dict == nullptr || over.next_key == nullptr) {
    return {.has_ended = true,
            .dropped = reinterpret_cast<PyObject*>(std::exchange(over.dict, nullptr))};
  }
  OrderedDict& own = *over.dict;
  PyObject* const dict = as_object(&own.dict);
  const bool is_in_step = own.changes == over.changes && own.dict.ma_used == over.size &&
                          !may_index_again(dict, nullptr);
  const Py_ssize_t index = is_in_step ? index_of(own, over.next_key) : -1;
  const Node* const node = index >= 0 ? own.nodes_by_index[index] : nullptr;
  if (node == nullptr || node->key != over.next_key) {
    return {};
  }
  const Node* const after = (over.kind & Iterator::kReversed) != 0 ? node->previous : node->next;
  const Ref key = Ref::steal(
      std::exchange(over.next_key, after != nullptr ? Ref::borrow(after->key).release() : nullptr));
  return {
      .key = (over.kind & Iterator::kKeys) != 0 ? key.get() : nullptr,
      .value = (over.kind & Iterator::kValues) != 0 ? dict_value_before(dict, index + 1) : nullptr};
}

}  // namespace pyhook::cpython
