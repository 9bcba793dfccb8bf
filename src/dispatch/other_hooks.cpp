#include "dispatch/other_hooks.h"

#include "cpython/compat.h"
#include "cpython/frames.h"

namespace pyhook {
namespace {

// Each has a `set_eval_frame(callback)` for the current thread, which gives the old callback.
constexpr std::array kModules{"torch._C._dynamo.eval_frame", "paddle.base.libpaddle"};

}  // namespace

OtherHooksPaused::OtherHooksPaused() noexcept {
  const cpython::Evaluator evaluator = cpython::current_evaluator();
  for (std::size_t index = 0; evaluator != cpython::default_evaluator() && index < kModules.size();
       ++index) {
    Paused& paused = paused_[index];
    paused.setter = Ref::borrow(cpython::loaded_global(kModules[index], "set_eval_frame"));
    if (paused.setter) {
      paused.callback = Ref::steal(PyObject_CallOneArg(paused.setter.get(), Py_None));
      PyErr_Clear();
    }
    if (paused.callback.get() == Py_None) {
      paused.callback = {};
      cpython::set_evaluator(evaluator);  // Paddle removes any hook, its own or not
    }
  }
}

OtherHooksPaused::~OtherHooksPaused() {
  for (const Paused& paused : paused_) {
    if (paused.callback) {
      const cpython::ErrorSetAside error;
      const Ref old = Ref::steal(PyObject_CallOneArg(paused.setter.get(), paused.callback.get()));
    }
  }
}

}  // namespace pyhook
