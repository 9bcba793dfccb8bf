// Routines on globals.
#include "cpython/namespaces.h"
#include "native/containers.h"

namespace pyhook::native {
namespace {

// What compiled code assumes of a namespace, and the version of its keys when that was last true.
struct NamespaceRecord {
  Word version;
  PyObject* dict;
  PyObject* places;  // a dict from names, which specialise/namespaces.py writes
  Word renewals;
};

bool check_namespace_again(NamespaceRecord* record) noexcept {
  // The evaluator stops specialising once too many versions have been given out.
  constexpr Word kMostRenewals = 16;
  const auto holds = [record](PyObject* name, PyObject* place) {
    return cpython::place_in_namespace(record->dict, name) == PyLong_AsLong(place);
  };
  if (!all_in_dict(record->places, holds)) {
    return false;
  }
  const Word version = cpython::version_of_keys(record->dict, ++record->renewals <= kMostRenewals);
  record->version = version != 0 ? version : -1;
  return true;
}

// Whether its values may be overwritten until Python code next runs. It counts as changed.
Word note_stores(PyObject* dict) noexcept {
  return static_cast<Word>(cpython::is_tracked(dict) && cpython::note_change(dict));
}

const Routines kRoutines{symbol("note_stores", note_stores),
                         symbol("check_namespace_again", check_namespace_again)};

}  // namespace
}  // namespace pyhook::native
