#include "dispatch/hook.h"

#include <string_view>

#include "cpython/constructors.h"
#include "cpython/frames.h"
#include "cpython/stack.h"
#include "dispatch/code_caches.h"
#include "dispatch/other_hooks.h"
#include "dispatch/signature.h"

namespace pyhook {
namespace {

using cpython::Frame;

// What `enable` set on a thread. The thread's Python state owns it, so that it is released if the
// thread ends while enabled.
struct ThreadHandler {
  Ref handler;
  Ref key;
};

constinit thread_local ThreadHandler* thread_handler = nullptr;
constinit thread_local Frame* being_forwarded = nullptr;

int enabled_threads = 0;
int suspensions = 0;
cpython::Evaluator next_evaluator = nullptr;

PyObject* hook(PyThreadState* thread, Frame* frame, int throwing) noexcept;

void install() noexcept {
  if (const cpython::Evaluator current = cpython::current_evaluator(); current != hook) {
    next_evaluator = current;
    cpython::set_evaluator(hook);
  }
}

// If another hook was installed after ours, ours stays in its chain until that one is removed.
void uninstall() noexcept {
  if (cpython::current_evaluator() == hook) {
    cpython::set_evaluator(next_evaluator);
  }
}

void count_enabled(int change) noexcept {
  hook_active_threads += change;
  enabled_threads += change;
  if (enabled_threads == 0) {
    uninstall();
  } else if (change > 0 && suspensions == 0) {
    install();
  }
}

PyObject* forward(PyThreadState* thread, Frame* frame, int throwing) noexcept {
  if (next_evaluator == cpython::default_evaluator()) [[likely]] {
    return next_evaluator(thread, frame, throwing);
  }
  Frame* const outer = std::exchange(being_forwarded, frame);
  PyObject* const result = next_evaluator(thread, frame, throwing);
  being_forwarded = outer;
  return result;
}

// Removes the hook during a deep recursion, since Python calls then take no C stack. Other threads
// are interpreted meanwhile.
[[gnu::noinline]] PyObject* run_unhooked(PyThreadState* thread, Frame* frame,
                                         int throwing) noexcept {
  ++suspensions;
  uninstall();
  PyObject* const result = forward(thread, frame, throwing);
  if (--suspensions == 0 && enabled_threads > 0) {
    install();
  }
  return result;
}

class OriginalFrame final : public Interpreter {
 public:
  OriginalFrame(PyThreadState* thread, Frame* frame, PyObject* handler,
                cpython::Evaluator evaluator) noexcept
      : thread_(thread), frame_(frame), handler_(Ref::borrow(handler)), evaluator_(evaluator) {}
  ~OriginalFrame() {
    if (frame_ != nullptr) {
      cpython::discard(thread_, frame_);
    }
  }

  PyObject* run() noexcept override {
    return evaluator_(thread_, std::exchange(frame_, nullptr), 0);
  }
  [[nodiscard]] PyObject* handler() const noexcept override { return handler_.get(); }

 private:
  PyThreadState* thread_;
  Frame* frame_;
  Ref handler_;
  cpython::Evaluator evaluator_;
};

CompilerKey key_in(PyObject* pair) noexcept {
  return {.first = PyTuple_GET_ITEM(pair, 0), .second = PyTuple_GET_ITEM(pair, 1)};
}

// Null, perhaps with an exception set, if no cache can be made now.
[[gnu::noinline]] Gc<Cache> make_cache(Frame* frame, PyObject* handler, PyObject* pair) noexcept {
  if (!can_ask_site()) {
    return {};
  }
  const HookStateScope scope(HookState::paused);
  const OtherHooksPaused other_hooks;
  const cpython::Untraced untraced;
  const Ref key = Ref::borrow(pair);
  PyCodeObject* const code = cpython::code_of(frame);
  const Ref box = Ref::steal(PyObject_CallMethod(handler, "make_cache", "(O)", code));
  // Another thread may have attached a cache while the handler ran.
  if (Cache* const existing = box ? find_cache(code, key_in(key.get())) : nullptr) {
    return Gc<Cache>(existing);
  }
  const Gc<Cache> cache(box ? dynamic_cast<Cache*>(look_in_box(box.get())) : nullptr);
  return cache && attach_cache(code, key_in(key.get()), cache) ? cache : Gc<Cache>();
}

// Without `kEnabled`, no other hook follows and the thread's state is left as it is.
template <bool kEnabled>
[[gnu::noinline]] PyObject* offer(PyThreadState* thread, Frame* frame, PyObject* handler,
                                  PyObject* key) noexcept {
  PyFunctionObject* const function = cpython::function_of(frame);
  PyCodeObject* const code = cpython::code_of(frame);
  Gc<Cache> cache(find_cache(code, key_in(key)));
  OriginalFrame original(thread, frame, handler, kEnabled ? forward : cpython::default_evaluator());
  if (!cache && is_pyhooks_own(function)) {
    const HookStateScope scope(HookState::paused);
    return original.run();
  }
  if (!cache) {
    cache = make_cache(frame, handler, key);
  }
  if (!cache || function->func_code != as_object(code)) {
    return PyErr_Occurred() != nullptr ? nullptr : original.run();
  }
  const Py_ssize_t count = parameter_count(code);
  const Slots slots(count);
  cpython::read_parameters(frame, {slots.data(), static_cast<std::size_t>(count)});
  return cache->template serve<kEnabled>(thread, Call::of(function, slots.data()),
                                         Slots::count_for_vectorcall(count), original);
}

PyObject* evaluate(PyThreadState* thread, Frame* frame, int throwing) noexcept {
  const HookContext context = thread_mode.context;
  if (thread_handler == nullptr || !thread_handler->handler || context.state == HookState::paused) {
    return forward(thread, frame, throwing);
  }
  const bool is_original =
      context.state != HookState::normal && as_object(cpython::code_of(frame)) == context.original;
  const bool is_target = context.state == HookState::calling_target && !is_original;
  const HookStateScope scope(is_target ? HookState::in_target : HookState::normal,
                             context.original);
  if (is_target || is_original || throwing != 0 || !cpython::is_function_entry(frame)) {
    return forward(thread, frame, throwing);
  }
  return offer<true>(thread, frame, thread_handler->handler.get(), thread_handler->key.get());
}

PyObject* hook(PyThreadState* thread, Frame* frame, int throwing) noexcept {
  if (frame == being_forwarded) [[unlikely]] {  // the hook that we chain to chains to us
    return cpython::default_evaluator()(thread, frame, throwing);
  }
  if (enabled_threads == 0) [[unlikely]] {
    uninstall();
    return forward(thread, frame, throwing);
  }
  if (cpython::is_deep(thread)) [[unlikely]] {
    return run_unhooked(thread, frame, throwing);
  }
  cpython::stop_inlining_constructor(frame);
  PyObject* const result = evaluate(thread, frame, throwing);
  // Paddle removes any hook when it is done with its own.
  if (cpython::current_evaluator() == cpython::default_evaluator() && enabled_threads > 0 &&
      suspensions == 0) [[unlikely]] {
    install();
  }
  return result;
}

void destroy_thread_handler(PyObject* capsule) noexcept {
  const std::unique_ptr<ThreadHandler> gone(
      static_cast<ThreadHandler*>(PyCapsule_GetPointer(capsule, nullptr)));
  // After a fork, or at exit, this runs on another thread than the one that made it.
  if (thread_handler == gone.get()) {
    thread_handler = nullptr;
  }
  if (gone->handler) {
    count_enabled(-1);
  }
}

bool create_thread_handler() noexcept {
  auto* const made = new ThreadHandler;
  const Ref capsule = Ref::steal(PyCapsule_New(made, nullptr, destroy_thread_handler));
  PyObject* const state = PyThreadState_GetDict();
  if (!capsule || state == nullptr || PyDict_SetItemString(state, "pyhook", capsule.get()) != 0) {
    PyErr_NoMemory();
    return false;
  }
  thread_handler = made;
  return true;
}

// Leaves the old setting in `other`.
void swap_thread_handler(ThreadHandler& other) noexcept {
  std::swap(*thread_handler, other);
  const int change = (thread_handler->handler ? 1 : 0) - (other.handler ? 1 : 0);
  if (change != 0) {
    count_enabled(change);
  }
}

bool prepare(PyObject* handler, ThreadHandler& setting) noexcept {
  static PyObject* const key_name = cpython::intern("key");
  if (handler != Py_None) {
    setting = {.handler = Ref::borrow(handler),
               .key = Ref::steal(PyObject_GetAttr(handler, key_name))};
    if (!setting.key || !PyTuple_Check(setting.key.get()) ||
        PyTuple_GET_SIZE(setting.key.get()) != 2) {
      PyErr_Format(PyExc_TypeError, "handler: expected a Handler, got %s",
                   Py_TYPE(handler)->tp_name);
      return false;
    }
  }
  return thread_handler != nullptr || create_thread_handler();
}

}  // namespace

bool is_pyhooks_own(PyFunctionObject* function) noexcept {
  static PyObject* const key = cpython::intern("__name__");
  PyObject* const name = PyDict_GetItem(function->func_globals, key);
  if (name == nullptr || !PyUnicode_CheckExact(name) || !PyUnicode_IS_ASCII(name)) {
    return false;
  }
  const std::string_view text(static_cast<const char*>(PyUnicode_DATA(name)));
  // The command stands under the whole of a program that it runs.
  const bool is_command = text == "pyhook.__main__" || text == "pyhook._cli.auto";
  return (text == "pyhook" || text.starts_with("pyhook.")) && !is_command;
}

PyObject* offer_hot(PyThreadState* thread, Frame* frame, PyObject* handler,
                    PyObject* key) noexcept {
  return offer<false>(thread, frame, handler, key);
}

Ref set_handler(PyObject* handler) noexcept {
  ThreadHandler setting;
  if (!prepare(handler, setting)) {
    return {};
  }
  swap_thread_handler(setting);
  if (handler != Py_None) {
    cpython::stop_inlining_constructors();
  }
  return setting.handler ? setting.handler : Ref::borrow(Py_None);
}

PyObject* call_under(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                     PyObject* keywords) noexcept {
  if (count < 2) {
    PyErr_SetString(PyExc_TypeError, "call_under takes a handler and a function");
    return nullptr;
  }
  ThreadHandler setting;
  if (!prepare(arguments[0], setting)) {
    return nullptr;
  }
  const HookStateScope scope(HookState::normal);
  swap_thread_handler(setting);
  PyObject* const result = PyObject_Vectorcall(arguments[1], arguments + 2, count - 2, keywords);
  swap_thread_handler(setting);
  return result;
}

bool hook_is_installed() noexcept { return cpython::current_evaluator() == hook; }

}  // namespace pyhook
