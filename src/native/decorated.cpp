#include "native/decorated.h"

#include "cpython/generators.h"
#include "native/calls.h"
#include "native/generators.h"

namespace pyhook::native {
namespace {

// A generator has no room for a reference, and any kernel for its code will do.
struct Owner {
  Kernel* kernel = nullptr;
  Script* script = nullptr;
  PyObject* resumer = nullptr;  // a function that has the generator's steps compiled into it
  Script* resumers_script = nullptr;
  Ref unit;  // A weak reference, which the collector clears before it frees the kernel's scripts.
};

std::unordered_map<const PyCodeObject*, Owner>& owners() noexcept {
  static auto* const all = new std::unordered_map<const PyCodeObject*, Owner>;
  return *all;
}

// One generator mostly gives many items in a row.
std::pair<const PyCodeObject* const, Owner>* last_found = nullptr;

const Owner* owner_of(const cpython::Generator& generator) noexcept {
  if (!generator.is_resumable()) {
    return nullptr;
  }
  if (last_found == nullptr || last_found->first != generator.code()) [[unlikely]] {
    const auto found = owners().find(generator.code());
    if (found == owners().end()) {
      return nullptr;
    }
    last_found = &*found;
  }
  const Owner& owner = last_found->second;
  return reinterpret_cast<PyWeakReference*>(owner.unit.get())->wr_object != Py_None ? &owner
                                                                                    : nullptr;
}

iternextfunc usual_next = nullptr;

bool may_use_resumer(const Run& run, const Owner& owner) noexcept {
  const Script* const script = owner.resumers_script;
  return script != nullptr && !script->is_interpreted &&
         (script->variant != nullptr || run.kernel->compiles) &&
         !cpython::is_observed(run.thread) &&
         cpython::recursion_left(run.thread) > kRecursionMargin;
}

PyObject* next_by_resumer(Run& run, const Owner& owner, PyObject* generator) noexcept {
  Ref item = Ref::steal(run_nested(run, owner.resumer, *owner.resumers_script, &generator, true));
  return item.get() != shared.ended ? item.release() : nullptr;
}

[[gnu::noinline]] PyObject* next_of_marked(PyObject* generator) noexcept {
  const Owner* const owner = owner_of(cpython::Generator(generator));
  if (owner == nullptr || owner->script->is_interpreted) {
    return usual_next(generator);
  }
  const Ref kept = Ref::borrow(&owner->kernel->head);
  owner->kernel->refresh();
  Run run(*owner->kernel, PyThreadState_Get());
  const bool has_resumer = may_use_resumer(run, *owner);
  const Variant* const variant = has_resumer ? owner->resumers_script->variant : nullptr;
  if (variant != nullptr && !variant->makes_calls) {
    return next_by_resumer(run, *owner, generator);
  }
  const cpython::RoomyStack roomy(run.thread);
  if (has_resumer) {
    return next_by_resumer(run, *owner, generator);
  }
  Script* last = owner->script;
  return next_or_stop(run, last, generator);
}

PyObject* next_item(PyObject* generator) noexcept {
  return cpython::Generator::is_marked(generator) ? next_of_marked(generator)
                                                  : usual_next(generator);
}

bool is_owner(const Kernel& kernel, const Script& script) noexcept {
  const auto found = owners().find(script.code);
  return found != owners().end() && found->second.kernel == &kernel;
}

bool mark(Run& run, Script& script, const cpython::Generator& generator) noexcept {
  Kernel& kernel = *run.kernel;
  if (!is_owner(kernel, script)) {
    if (!run.may_compile()) {
      return true;
    }
    const Ref resumer = run.ask("resumer", "(O)", script.owner);
    Ref unit = resumer ? Ref::steal(PyWeakref_NewRef(kernel.unit, nullptr)) : Ref();
    if (!unit) {
      return false;
    }
    owners()[script.code] = {
        &kernel, &script, PyTuple_GET_ITEM(resumer.get(), 0),
        static_cast<Script*>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(resumer.get(), 1))),
        std::move(unit)};
  }
  if (usual_next == nullptr) {
    usual_next = std::exchange(PyGen_Type.tp_iternext, next_item);
  }
  return generator.mark();
}

}  // namespace

PyObject* adopt_generator(Run& run, Ref generator) noexcept {
  const cpython::Generator made(generator.get());
  Kernel& kernel = *run.kernel;
  Script* script = kernel.script;
  if (!script->stops.empty()) {
    made.name_after(kernel.function);
  } else if (Py_REFCNT(generator.get()) != 1 || !made.is_new() || !made.is_resumable() ||
             find_script(run, script, made.function(), run.may_compile()) == nullptr) {
    return PyErr_Occurred() == nullptr ? generator.release() : nullptr;
  }
  if (script->is_interpreted) {
    return generator.release();
  }
  const bool is_told =
      is_owner(kernel, *script) || !run.may_compile() || run.ask("adopted", "(O)", script->owner);
  return is_told && mark(run, *script, made) ? generator.release() : nullptr;
}

bool follow_generator(Run& run, PyObject* object) noexcept {
  if (!PyGen_CheckExact(object) || run.kernel->serves_program() || !run.kernel->compiles) {
    return true;
  }
  const cpython::Generator made(object);
  Script* script = nullptr;
  if (!made.is_new() || !made.is_resumable() ||
      find_script(run, script, made.function(), false) == nullptr) {
    return PyErr_Occurred() == nullptr;
  }
  return script->is_interpreted || mark(run, *script, made);
}

bool follow_running(Run& run, Script& script, PyObject* generator) noexcept {
  return mark(run, script, cpython::Generator(generator));
}

void release_generators(const Kernel& kernel) noexcept {
  last_found = nullptr;
  std::erase_if(owners(), [&kernel](const auto& each) { return each.second.kernel == &kernel; });
}

}  // namespace pyhook::native
