// Lets a guard on state that rarely changes be checked once, instead of on every call.
#pragma once

#include <pyhook/ref.h>

#include <optional>

namespace pyhook {

// `Guard::prove` reads mutable state through a witness, which remembers each read. The guard's
// answer is reused until any of those reads would give something else. No method runs Python code,
// and each object that one returns is borrowed.
class Witness {
 public:
  // An object, or null if there is none. Empty if a change could go unnoticed, in which case the
  // guard has to be checked on every call.
  using Read = std::optional<PyObject*>;

  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;

  // Watches the 8 bytes at `where`, within an object that is being read.
  virtual void word(const void* where) = 0;
  // Reads a field that points to an object, or is null.
  virtual PyObject* pointer(PyObject* const* where) = 0;
  virtual PyTypeObject* type_of(PyObject* object) = 0;
  // Watches the class's attributes and bases. False if it has run out of version tags.
  [[nodiscard]] virtual bool class_contents(PyTypeObject* type) = 0;
  // These two take a list or a tuple.
  virtual Py_ssize_t length(PyObject* sequence) = 0;
  virtual PyObject* item(PyObject* sequence, Py_ssize_t index) = 0;
  [[nodiscard]] virtual Read dict_item(PyObject* dict, PyObject* key) = 0;
  // Watches the keys in order, and the values too if asked. False if comparing a key could run
  // code.
  [[nodiscard]] virtual bool dict_contents(PyObject* dict, bool with_values) = 0;
  // Reads an attribute of the object itself, and not of its class.
  [[nodiscard]] virtual Read own_attribute(PyObject* object, PyObject* name) = 0;

 protected:
  Witness() = default;
  ~Witness() = default;
};

}  // namespace pyhook
