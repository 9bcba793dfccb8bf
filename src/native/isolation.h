// Keeps other code away from the arrays and lists that a call is using.
//
// Compiled code keeps raw pointers into arrays, works on copies of lists, and undoes its stores by
// copying whole arrays back. So if another thread, a signal handler, a finaliser or a callback
// changes them in the middle of a call, a write is lost or freed memory is used.
//
// A call that only reads is checked after other code has had its turn, and starts again in the
// interpreter if an array has moved. A call with side effects goes to the interpreter before other
// code can get a turn.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>

#include "cpython/compat.h"
#include "native/undo.h"

namespace pyhook::native {

// What other code could run at a point of the call. Each value includes those before it.
enum class Exposure : std::uint8_t {
  none,
  signals,  // at a poll for Ctrl-C: signal handlers and finalisers
  python,   // at an interpreted operation: also other threads, and hooks for warnings
  output,   // at `print`: also sys.stdout
};

// Where an array or a buffer keeps its items. Resizing changes it.
struct Storage {
  const void* data = nullptr;
  Word size = 0;

  bool operator==(const Storage&) const = default;
};

// The methods that return bool give false with an exception set, which is `Fallback` if possible.
class Isolation {
 public:
  explicit Isolation(PyObject* fallback) noexcept : fallback_(fallback) {}

  // These describe the call's inputs, as they are unboxed.
  void use(PyObject* array_or_buffer, bool written);
  void use_written_list() noexcept { writes_lists_ = true; }

  // Call this once, before the code runs. `irreversible_at` is `none` unless the code has side
  // effects that cannot be undone. `wants_undo` asks for a copy of the arrays that it may write.
  [[nodiscard]] bool begin(Exposure irreversible_at, bool wants_undo) noexcept;

  // Call these on either side of anything that can run other code.
  [[nodiscard]] bool before(Exposure exposure) noexcept;
  [[nodiscard]] bool after() noexcept;

  // Whether it was this object that handed the call to the interpreter.
  [[nodiscard]] bool refused() const noexcept { return refused_; }
  [[nodiscard]] Undo& undo() noexcept { return undo_; }
  [[nodiscard]] const Undo& undo() const noexcept { return undo_; }

 private:
  struct Used {
    Ref owner;
    Storage storage;
  };

  // Null if nothing else can run, which then holds for the rest of the call.
  const char* find_other_code(Exposure exposure) noexcept;
  bool require(Exposure exposure) noexcept;
  bool refuse(const char* reason) noexcept;

  PyObject* fallback_;
  boost::container::small_vector<Used, 6> used_;
  Exposure ruled_out_ = Exposure::none;
  bool irreversible_ = false;
  bool writes_lists_ = false;
  bool writes_foreign_memory_ = false;
  bool hooks_ruled_out_ = false;
  bool refused_ = false;
  std::optional<cpython::NoCollection> no_finalisers_;
  Undo undo_;
};

}  // namespace pyhook::native
