// Expressions compiled for one layout: names are slots, and equal expressions are fetched once.
#pragma once

#include <pyhook/guard.h>

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "guards/expr.h"

namespace pyhook {

// A fetch's index, or ~index for an argument, which needs no fetch.
using ValueIndex = std::int32_t;

// Borrows the expressions.
class Fetches {
 public:
  // Every local in the expression has a place in the layout.
  ValueIndex add(const Expr& expr, const Layout& layout);
  // From now on the expression has this borrowed value. Only `Values::hold_known` reads it.
  void add_known(const Expr& expr, PyObject* value);
  // Frees what only `add` needs.
  void seal() noexcept;
  // Each is a test that some arguments are distinct objects, which nearly every inferred entry has.
  [[nodiscard]] bool only_compare_arguments() const noexcept { return only_compare_arguments_; }

 private:
  friend class Arguments;
  friend class Values;

  struct Fetch {
    const Expr* expr;
    int cell;  // for a free variable
    boost::container::small_vector<ValueIndex, 2> inputs;
  };

  bool only_compare_arguments_ = true;
  std::vector<Fetch> fetches_;
  std::vector<std::pair<ValueIndex, PyObject*>> known_;
  std::unordered_map<const Expr*, ValueIndex> added_;
  std::unordered_multimap<std::uint64_t, ValueIndex> by_fingerprint_;
};

// The values of one lookup, each fetched when it is first needed.
class Values {
 public:
  Values(const Fetches& fetches, const Call& call)
      : fetches_(fetches), call_(call), fetched_(fetches.fetches_.size()) {}

  // Call it while the known values are sure to be alive, and before `get`.
  void hold_known() noexcept {
    for (const auto& [source, value] : fetches_.known_) {
      fetched_[source] = {.value = Ref::borrow(value), .tried = true};
    }
  }

  // Null if it cannot be evaluated; an exception may then be set.
  PyObject* get(ValueIndex source) noexcept {
    if (source < 0) {
      return call_.arguments[-1 - source];
    }
    return fetched_[source].tried ? fetched_[source].value.get() : fetch(source);
  }

 private:
  struct Fetched {
    Ref value;
    bool tried = false;
  };

  PyObject* fetch(ValueIndex source) noexcept;

  static constexpr std::size_t kInline = 64;
  const Fetches& fetches_;
  const Call& call_;
  boost::container::small_vector<Fetched, kInline> fetched_;
};

// For a lookup that needs only arguments, and comparisons of them.
class Arguments {
 public:
  Arguments(const Fetches& fetches, const Call& call) noexcept
      : fetches_(fetches), arguments_(call.arguments) {}
  [[nodiscard]] PyObject* get(ValueIndex source) const noexcept {
    return source < 0 ? arguments_[-1 - source] : are_distinct(source);
  }

 private:
  [[nodiscard]] PyObject* are_distinct(ValueIndex source) const noexcept;

  const Fetches& fetches_;
  PyObject* const* arguments_;
};

// The verdict on a value that could not be fetched.
inline Verdict unfetched() noexcept {
  return PyErr_Occurred() != nullptr ? settle(Verdict::error) : Verdict::fail;
}

inline Verdict run_check(const Guard& guard, PyObject* value) noexcept {
  return value != nullptr ? settle(guard.check(value)) : unfetched();
}

}  // namespace pyhook
