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
  Ref unit;  // A weak reference, which the collector clears before it frees the kernel's scripts.
};

std::unordered_map<const PyCodeObject*, Owner>& owners() noexcept {
  static auto* const all = new std::unordered_map<const PyCodeObject*, Owner>;
  return *all;
}

const Owner* owner_of(const cpython::Generator& generator) noexcept {
  const auto found = generator.is_resumable() ? owners().find(generator.code()) : owners().end();
  if (found == owners().end()) {
    return nullptr;
  }
  const PyObject* const unit =
      reinterpret_cast<PyWeakReference*>(found->second.unit.get())->wr_object;
  return unit != Py_None ? &found->second : nullptr;
}

iternextfunc usual_next = nullptr;

[[gnu::noinline]] PyObject* next_of_marked(PyObject* generator) noexcept {
  const Owner* const owner = owner_of(cpython::Generator(generator));
  if (owner == nullptr || owner->script->is_interpreted) {
    return usual_next(generator);
  }
  const Ref kept = Ref::borrow(&owner->kernel->head);
  owner->kernel->refresh();
  Run run(*owner->kernel, PyThreadState_Get());
  const cpython::RoomyStack roomy(run.thread);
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

bool mark(Kernel& kernel, Script& script, const cpython::Generator& generator) noexcept {
  if (!is_owner(kernel, script)) {
    Ref unit = Ref::steal(PyWeakref_NewRef(kernel.unit, nullptr));
    if (!unit) {
      return false;
    }
    owners()[script.code] = {&kernel, &script, std::move(unit)};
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
  return is_told && mark(kernel, *script, made) ? generator.release() : nullptr;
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
  return script->is_interpreted || mark(*run.kernel, *script, made);
}

bool follow_running(Run& run, Script& script, PyObject* generator) noexcept {
  return mark(*run.kernel, script, cpython::Generator(generator));
}

void release_generators(const Kernel& kernel) noexcept {
  std::erase_if(owners(), [&kernel](const auto& each) { return each.second.kernel == &kernel; });
}

}  // namespace pyhook::native
