#include "cpython/internals.h"
// internals.h goes first.
#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>

#include "cpython/compat.h"
#include "cpython/concurrency.h"
#include "cpython/frames.h"

namespace pyhook::cpython {
namespace {

struct WaitingPlace {
  std::string_view path;      // part of the file's path
  std::string_view function;  // empty for any function
};

// A thread whose innermost frame is in one of these is waiting, and is not inside NumPy.
constexpr std::array kWaitingPlaces{
    WaitingPlace{.path = "/threading.py", .function = "wait"},
    WaitingPlace{.path = "/threading.py", .function = "join"},
    WaitingPlace{.path = "/threading.py", .function = "_wait_for_tstate_lock"},
    WaitingPlace{.path = "/selectors.py", .function = "select"},
    WaitingPlace{.path = "/concurrent/futures/thread.py", .function = "_worker"},
    WaitingPlace{.path = "/ipykernel/", .function = ""},
    WaitingPlace{.path = "/zmq/", .function = ""},
};

// Empty unless the string has one byte for each character.
std::string_view narrow_text(PyObject* string) noexcept {
  if (PyUnicode_KIND(string) != PyUnicode_1BYTE_KIND) {
    return {};
  }
  return {static_cast<const char*>(PyUnicode_DATA(string)),
          static_cast<std::size_t>(PyUnicode_GET_LENGTH(string))};
}

bool is_waiting(PyThreadState* thread) noexcept {
#if PY_VERSION_HEX < 0x030D0000
  Frame* const frame = thread->cframe->current_frame;
#else
  Frame* const frame = thread->current_frame;
#endif
  if (frame == nullptr || _PyFrame_IsIncomplete(frame)) {
    return false;
  }
  const std::string_view path = narrow_text(code_of(frame)->co_filename);
  const std::string_view function = narrow_text(code_of(frame)->co_name);
  return std::ranges::any_of(kWaitingPlaces, [&](const WaitingPlace& place) {
    return (place.function.empty() || place.function == function) &&
           path.find(place.path) != std::string_view::npos;
  });
}

}  // namespace

bool other_thread_exists() noexcept {
  const PyThreadState* const current = PyThreadState_Get();
  return current->prev != nullptr || current->next != nullptr;
}

bool other_thread_is_busy() noexcept {
  PyThreadState* const current = PyThreadState_Get();
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(current->interp); thread != nullptr;
       thread = thread->next) {
    if (thread != current && !is_waiting(thread)) {
      return true;
    }
  }
  return false;
}

bool has_signal_handler() noexcept {
  // CPython loads _signal as it starts. These two references are kept for good.
  static PyObject* const getter = Ref::borrow(loaded_global("_signal", "getsignal")).release();
  static PyObject* const usual =
      Ref::borrow(loaded_global("_signal", "default_int_handler")).release();
  for (long number = 1; getter != nullptr && number < NSIG; ++number) {
    const Ref argument = Ref::steal(PyLong_FromLong(number));
    const Ref handler = Ref::steal(PyObject_CallOneArg(getter, argument.get()));
    if (!handler) {
      PyErr_Clear();
    } else if (handler.get() != usual && PyCallable_Check(handler.get()) != 0) {
      return true;
    }
  }
  return false;
}

}  // namespace pyhook::cpython
