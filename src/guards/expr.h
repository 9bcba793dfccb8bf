// An expression that fetches the value which a guard checks.
#pragma once

#include <pyhook/traced.h>

#include <cstdint>
#include <span>
#include <vector>

#include "cpython/weak.h"
#include "guards/call.h"

namespace pyhook {

// What a raw read gives when there is nothing, so that an absence can be guarded.
PyObject* missing() noexcept;

class Expr final : public Traced {
 public:
  enum class Kind : std::uint8_t {
    constant,       // payload
    object,         // payload, held weakly
    local,          // payload is the name
    global,         // payload is the name
    function,       // the one being called
    attribute,      // getattr(operand, payload)
    item,           // operand[operand]
    call,           // payload(*operands)
    type_of,        // type(operand)
    class_lookup,   // raw: payload in the MRO of operand
    own_attribute,  // raw: payload in the dict of operand
    dict_lookup,    // raw: the second operand in the first
    global_of,      // raw: payload in the globals or builtins of operand
    cell,           // raw: closure cell number payload of operand
  };

  // Null, with an exception set, unless the payload and the operands suit the kind.
  static Gc<Expr> make(Kind kind, PyObject* payload, std::vector<Gc<Expr>> operands);
  Expr(Kind kind, PyObject* payload, std::vector<Gc<Expr>> operands) noexcept;

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  // Null for an object that has died.
  [[nodiscard]] PyObject* payload() const noexcept {
    return kind_ == Kind::object ? object_.get() : payload_.get();
  }
  [[nodiscard]] std::span<const Gc<Expr>> operands() const noexcept { return operands_; }
  [[nodiscard]] const Weak& object() const noexcept { return object_; }
  // A hash that is equal for equal expressions.
  [[nodiscard]] std::uint64_t fingerprint() const noexcept { return fingerprint_; }

  // Evaluates this node, given its operands' values. It must not be a local. Null if an exception
  // is set.
  [[nodiscard]] Ref apply(std::span<PyObject* const> inputs, const Call& call) const noexcept;
  // The same for a local, whose place has been looked up.
  [[nodiscard]] Ref read_local(Layout::Place place, const Call& call) const noexcept;

  void traverse(Visitor& visit) const noexcept override;

 private:
  Kind kind_;
  Ref payload_;
  Weak object_;
  std::vector<Gc<Expr>> operands_;
  std::uint64_t fingerprint_;
};

// The cell of that number, or null if `function` is not a function or has no such cell.
PyObject* closure_cell(PyObject* function, Py_ssize_t index) noexcept;

}  // namespace pyhook
