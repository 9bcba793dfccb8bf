#include "native/contention.h"

#include <chrono>

#include "cpython/gil.h"
#include "native/workers.h"

namespace pyhook::native {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The GIL guards these.
constinit Clock::time_point wanted_until;
constinit Word without_gil = 0;  // operations

}  // namespace

bool should_make_way(GilUse use) noexcept {
  return use == GilUse::exit_if_wanted && Clock::now() < wanted_until;
}

LongOperation::LongOperation(Run& run, GilUse use) noexcept
    : thread_(run.thread),
      threads_(thread_limit()),
      has_let_go_(use == GilUse::release && !cpython::is_only_thread(thread_)) {
  if (has_let_go_) {
    threads_ = without_gil++ > 0 ? 1 : threads_;
    PyEval_SaveThread();
  }
}

LongOperation::~LongOperation() {
  if (has_let_go_) {
    PyEval_RestoreThread(thread_);
    --without_gil;
  } else if (cpython::is_gil_wanted(thread_)) {
    wanted_until = Clock::now() + 100ms;
  }
}

}  // namespace pyhook::native
