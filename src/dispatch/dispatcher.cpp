#include "dispatch/dispatcher.h"

#include "cpython/stack.h"
#include "dispatch/cache.h"
#include "dispatch/python_type.h"
#include "dispatch/signature.h"

namespace pyhook {
namespace {

struct State {
  Ref function;
  Ref code;
  Gc<Cache> cache;
  Signature signature;
  Ref original;
  Ref site;

  State() noexcept = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (cache) {
      cache->retire();
    }
  }

  void traverse(Visitor& visit) const noexcept {
    visit(function);
    visit(code);
    visit(cache.box());
    visit(original);
    visit(site);
  }
};

using Dispatcher = CallableObject<State>;

// Switches to the cache of the function's current __code__. False if an exception is set.
bool refresh_code(State& state) noexcept {
  const HookStateScope scope(HookState::paused);
  Ref code = Ref::borrow(cpython::as_function(state.function.get())->func_code);
  Signature signature(cpython::as_code(code.get()));
  const Ref box = Ref::steal(
      signature.names ? PyObject_CallMethod(state.site.get(), "cache_for", "(O)", code.get())
                      : nullptr);
  Gc<Cache> cache(box ? dynamic_cast<Cache*>(look_in_box(box.get())) : nullptr);
  if (!cache) {
    if (box) {
      PyErr_SetString(PyExc_TypeError, "site: cache_for() did not return a cache");
    }
    return false;
  }
  // Freeing an old value can run Python code, so all three are swapped before any is freed.
  std::swap(state.code, code);
  std::swap(state.signature, signature);
  std::swap(state.cache, cache);
  return true;
}

template <bool kHookActive>
class OriginalCall final : public Interpreter {
 public:
  OriginalCall(const State& state, PyObject* const* arguments, std::size_t count,
               PyObject* keywords) noexcept
      : state_(state), arguments_(arguments), count_(count), keywords_(keywords) {}

  [[gnu::always_inline]] PyObject* run() noexcept override {
    // A decorated function is not offered to `enable`, but what it calls is.
    const HookStateScope<kHookActive> scope(kHookActive ? state_for_target() : HookState::normal,
                                            state_.code.get());
    PyObject* const original = state_.original.get();
    return PyFunction_Check(original)
               ? cpython::as_function(original)->vectorcall(original, arguments_, count_, keywords_)
               : PyObject_Vectorcall(original, arguments_, count_, keywords_);
  }

 private:
  const State& state_;
  PyObject* const* arguments_;
  std::size_t count_;
  PyObject* keywords_;
};

template <bool kHookActive>
[[gnu::noinline]] PyObject* call_with_binding(PyThreadState* thread, State& state,
                                              PyObject* const* arguments, std::size_t count,
                                              PyObject* keywords) noexcept {
  PyFunctionObject* const function = cpython::as_function(state.function.get());
  OriginalCall<kHookActive> original(state, arguments, count, keywords);
  const Gc<Cache> cache = state.cache;
  BoundParameters bound(state.signature);
  if (!bound.bind(state.signature, function, arguments, PyVectorcall_NARGS(count), keywords)) {
    return original.run();
  }
  return cache->serve<kHookActive>(thread, Call::of(function, bound.data()),
                                   Slots::count_for_vectorcall(state.signature.total), original);
}

[[gnu::noinline]] PyObject* call_slow_path(State& state, PyObject* const* arguments,
                                           std::size_t count, PyObject* keywords) noexcept {
  if (cpython::stack_exhausted()) {
    PyErr_SetString(PyExc_RecursionError,
                    "maximum recursion depth exceeded: the thread's C stack is nearly full");
    return nullptr;
  }
  if (thread_mode.interpreting) {
    return OriginalCall<true>(state, arguments, count, keywords).run();
  }
  while (cpython::as_function(state.function.get())->func_code != state.code.get()) {
    if (!refresh_code(state)) {
      return nullptr;
    }
  }
  return call_with_binding<true>(PyThreadState_Get(), state, arguments, count, keywords);
}

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count,
               PyObject* keywords) noexcept {
  State& state = Dispatcher::state_of(self);
  PyFunctionObject* const function = cpython::as_function(state.function.get());
  PyThreadState* const thread = PyThreadState_Get();
  if (hook_active_threads != 0 || function->func_code != state.code.get() ||
      cpython::stack_exhausted(thread)) [[unlikely]] {
    return call_slow_path(state, arguments, count, keywords);
  }
  if (!state.signature.needs_no_binding(PyVectorcall_NARGS(count), keywords)) {
    return call_with_binding<false>(thread, state, arguments, count, keywords);
  }
  OriginalCall<false> original(state, arguments, count, nullptr);
  const Gc<Cache> cache = state.cache;
  return cache->serve<false>(thread, Call::of(function, arguments), count, original);
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) noexcept {
  PyObject* function = nullptr;
  PyObject* original = nullptr;
  PyObject* site = nullptr;
  if (PyArg_ParseTuple(arguments, "O!OO", &PyFunction_Type, &function, &original, &site) == 0) {
    return nullptr;
  }
  Ref self = Dispatcher::allocate(type, call);
  if (!self) {
    return nullptr;
  }
  State& state = Dispatcher::state_of(self.get());
  state.function = Ref::borrow(function);
  state.original = Ref::borrow(original);
  state.site = Ref::borrow(site);
  return refresh_code(state) ? self.release() : nullptr;
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject* /*owner*/) noexcept {
  return instance == nullptr || instance == Py_None ? Ref::borrow(self).release()
                                                    : PyMethod_New(self, instance);
}

template <Ref State::* kField>
PyObject* get(PyObject* self, void* /*closure*/) noexcept {
  return Ref(Dispatcher::state_of(self).*kField).release();
}

}  // namespace

PyTypeObject* dispatcher_type() noexcept {
  static std::array properties{
      PyGetSetDef{"_function", get<&State::function>, nullptr, nullptr, nullptr},
      PyGetSetDef{"_site", get<&State::site>, nullptr, nullptr, nullptr},
      PyGetSetDef{},
  };
  static PyTypeObject type = [] {
    PyTypeObject described = Dispatcher::describe("pyhook._core.Dispatcher", create);
    described.tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR;
    described.tp_descr_get = bind;
    described.tp_getset = properties.data();
    return described;
  }();
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

void seal_subclass(PyTypeObject* type) noexcept {
  const PyTypeObject* const base = type->tp_base;
  if (base != nullptr && type->tp_call == base->tp_call &&
      type->tp_descr_get == base->tp_descr_get) {
    type->tp_flags |=
        Py_TPFLAGS_IMMUTABLETYPE |
        (base->tp_flags & (Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR));
  }
}

}  // namespace pyhook
