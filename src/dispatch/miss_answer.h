// What a site tells its cache to do about a miss.
#pragma once

#include <variant>

#include "dispatch/entry.h"

namespace pyhook {

class MissAnswer final : public Traced {
 public:
  // Interpret this call, and the next `unasked` misses without asking.
  struct Interpret {
    Py_ssize_t unasked;
  };
  // Serve this call as the entry says.
  struct UseEntry {
    Gc<Entry> entry;
  };
  // The call has run already, while it was being recorded.
  struct Return {
    Ref result;
  };
  using Action = std::variant<Interpret, UseEntry, Return>;

  explicit MissAnswer(Action action) noexcept : action_(std::move(action)) {}

  template <class T>
  [[nodiscard]] const T* as() const noexcept {
    return std::get_if<T>(&action_);
  }

  void traverse(Visitor& visit) const noexcept override {
    if (const auto* const use = as<UseEntry>()) {
      visit(use->entry.box());
    } else if (const auto* const done = as<Return>()) {
      visit(done->result);
    }
  }

 private:
  Action action_;
};

}  // namespace pyhook
