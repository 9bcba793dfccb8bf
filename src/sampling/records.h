// What the sampler knows of each code object.
#pragma once

#include <deque>
#include <vector>

#include "sampling/activity.h"

namespace pyhook {

// It is used again after its code has died, and never freed, so a stale pointer does no harm.
struct CodeRecord {
  PyCodeObject* code = nullptr;  // null once that has died
  std::vector<int> headers;      // of its loops, where the evaluator can be relieved
  bool is_callable = false;      // Its calls can be served.
  bool is_generator = false;
  bool is_examined = false;
  bool is_pyhooks_own = false;
  bool is_hot = false;
  bool is_compiled = false;  // in part
  bool is_given_up = false;
  double interpreted_seconds = 0;
  double native_seconds = 0;
  double recent_samples = 0;  // as of `window`
  std::int64_t window = 0;
};

// Null if it has none.
CodeRecord* find_record(PyCodeObject* code) noexcept;
CodeRecord* record_of(PyCodeObject* code) noexcept;
// The same, with what the code and its function say filled in.
CodeRecord* examined_record(PyCodeObject* code, PyFunctionObject* function) noexcept;
std::deque<CodeRecord>& all_records() noexcept;

Activity& activity() noexcept;

}  // namespace pyhook
