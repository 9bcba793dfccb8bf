// What the core's sampler and the native run-time know of each other. They are two extensions, so
// the core hands this over in a capsule.
#pragma once

#include <Python.h>

#include <atomic>
#include <cstdint>

namespace pyhook {

struct CodeRecord;

struct Activity {
  // Any other hook is a tool's, which expects to see each call.
  [[nodiscard]] bool is_own(_PyFrameEvalFunction given) const noexcept {
    return given == hook || given == step_hook;
  }

  static constexpr const char* kCapsule = "pyhook._core.ACTIVITY";
  static constexpr std::uintptr_t kMakesCalls = 1;
  static constexpr std::uintptr_t kIsQuick = 2;  // A long loop must exit to be promoted.
  static constexpr std::uintptr_t kFlags = kMakesCalls | kIsQuick;

  // The sampler reads these without the GIL, since to take it would make compiled code exit.
  std::atomic<std::uintptr_t> compiled = 0;  // the record of the code that runs, with its flags
  std::atomic<const PyThreadState*> thread = nullptr;

  std::int64_t steps = 0;   // that the program's kernel has run one by one
  bool may_spend = false;   // on profiles and compiles that nobody has asked for
  bool is_waiting = false;  // for a compile in the background

  _PyFrameEvalFunction hook = nullptr;        // that serves hot functions
  _PyFrameEvalFunction armed_hook = nullptr;  // the same while it is wanted, and else null
  _PyFrameEvalFunction step_hook = nullptr;   // the run-time's, for calls that C code makes
  PyObject* (*offered_function)() noexcept = nullptr;
  CodeRecord* (*record_of)(PyCodeObject* code) noexcept = nullptr;
};

}  // namespace pyhook
