#include "dispatch/entry.h"

#include "cpython/compat.h"
#include "dispatch/cache.h"

namespace pyhook {
namespace {

// A copy of the function `model` that runs `code`.
Ref with_code(PyFunctionObject* model, PyObject* code) noexcept {
  Ref function = Ref::steal(PyFunction_New(code, model->func_globals));
  if (!function || (model->func_closure != nullptr &&
                    PyFunction_SetClosure(function.get(), model->func_closure) != 0)) {
    return {};
  }
  cpython::copy_names(model, cpython::as_function(function.get()));
  return function;
}

}  // namespace

Entry::Entry(std::vector<Check> checks, PyObject* target) noexcept
    : Chain(std::move(checks)), direct_until_(target != nullptr ? UINT64_MAX : 0) {
  if (target != nullptr) {
    set_target(Ref::borrow(target));
  }
}

Trial& Entry::put_on_trial(Nanoseconds short_call, bool reads_tensors) {
  reads_tensors_ = reads_tensors;
  direct_until_ = 0;
  trial_ = std::make_unique<Trial>(short_call);
  return *trial_;
}

void Entry::set_target(Ref target) noexcept {
  // A mutable class may be given another __call__.
  const bool fixed = cpython::has_flag(Py_TYPE(target.get()), Py_TPFLAGS_IMMUTABLETYPE);
  vectorcall_ = fixed ? PyVectorcall_Function(target.get()) : nullptr;
  target_ = std::move(target);
}

PyObject* Entry::run_slowly(const Call& call, std::size_t count) noexcept {
  Ref callable = target_;
  if (PyCode_Check(callable.get())) {
    callable = with_code(call.function, callable.get());
    if (!callable) {
      return nullptr;
    }
    // Under `enable`, closures share the entry, and it must not keep their globals alive.
    if (!is_dead() && owner_ != nullptr && owner_->layout().one_function) {
      set_target(callable);
    }
  }
  return PyObject_Vectorcall(callable.get(), call.arguments, count, nullptr);
}

void Entry::on_dependency_dead() noexcept {
  if (owner_ != nullptr && Py_REFCNT(owner_->box()) > 0) {
    Gc<Cache>(owner_)->drop_entry(*this);
  }
}

void Entry::traverse(Visitor& visit) const noexcept {
  Chain::traverse(visit);
  visit(target_);
}

}  // namespace pyhook
