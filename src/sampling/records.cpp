#include "sampling/records.h"

#include "cpython/compat.h"
#include "cpython/sampling.h"
#include "dispatch/hook.h"

namespace pyhook {
namespace {

// Code objects may die after static destructors have run.
std::vector<CodeRecord*>& unused() noexcept {
  static auto* const records = new std::vector<CodeRecord*>;
  return *records;
}

void release(void* pointer) noexcept {
  if (auto* const record = static_cast<CodeRecord*>(pointer)) {
    *record = {};
    unused().push_back(record);
  }
}

const cpython::CodeSlot& slot() noexcept {
  static const cpython::CodeSlot ours(release);
  return ours;
}

}  // namespace

std::deque<CodeRecord>& all_records() noexcept {
  static auto* const records = new std::deque<CodeRecord>;
  return *records;
}

CodeRecord* find_record(PyCodeObject* code) noexcept {
  return slot().available() ? static_cast<CodeRecord*>(slot().get(code)) : nullptr;
}

CodeRecord* record_of(PyCodeObject* code) noexcept {
  if (CodeRecord* const found = find_record(code)) {
    return found;
  }
  if (unused().empty()) {
    unused().push_back(&all_records().emplace_back());
  }
  CodeRecord* const record = unused().back();
  *record = {};
  if (slot().available() && slot().set(code, record)) {
    unused().pop_back();
    record->code = code;
    record->is_generator = cpython::code_has_flag(code, CO_GENERATOR);
  }
  return record;
}

CodeRecord* examined_record(PyCodeObject* code, PyFunctionObject* function) noexcept {
  CodeRecord* const record = record_of(code);
  if (!std::exchange(record->is_examined, true)) {
    record->is_pyhooks_own = is_pyhooks_own(function);
    if (!cpython::code_has_flag(code, CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR)) {
      record->headers = cpython::loop_headers(code);
      record->is_callable = cpython::code_has_flag(code, CO_OPTIMIZED) && !record->is_generator;
    }
  }
  return record;
}

Activity& activity() noexcept {
  static constinit Activity shared{.record_of = record_of};
  return shared;
}

}  // namespace pyhook
