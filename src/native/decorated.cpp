#include "native/decorated.h"

#include "cpython/generators.h"
#include "native/generators.h"

namespace pyhook::native {
namespace {

// A generator has no room for a reference, and any kernel for its code will do.
struct Owner {
  Kernel* kernel = nullptr;
  Ref unit;  // A weak reference, which the collector clears before it frees the kernel's scripts.
};

std::unordered_map<const PyCodeObject*, Owner>& owners() noexcept {
  static auto* const all = new std::unordered_map<const PyCodeObject*, Owner>;
  return *all;
}

Kernel* kernel_for(const cpython::Generator& generator) noexcept {
  const auto found = generator.is_resumable() ? owners().find(generator.code()) : owners().end();
  if (found == owners().end()) {
    return nullptr;
  }
  const PyObject* const unit =
      reinterpret_cast<PyWeakReference*>(found->second.unit.get())->wr_object;
  return unit != Py_None ? found->second.kernel : nullptr;
}

iternextfunc usual_next = nullptr;

[[gnu::noinline]] PyObject* next_of_marked(PyObject* generator) noexcept {
  Kernel* const kernel = kernel_for(cpython::Generator(generator));
  if (kernel == nullptr || kernel->script->is_interpreted) {
    return usual_next(generator);
  }
  const Ref kept = Ref::borrow(&kernel->head);
  Run run(*kernel, PyThreadState_Get());
  const cpython::RoomyStack roomy(run.thread);
  Script* last = kernel->script;
  return next_or_stop(run, last, generator);
}

PyObject* next_item(PyObject* generator) noexcept {
  return cpython::Generator::is_marked(generator) ? next_of_marked(generator)
                                                  : usual_next(generator);
}

}  // namespace

PyObject* adopt_generator(Kernel& kernel, Ref generator) noexcept {
  if (!generator) {
    return nullptr;
  }
  cpython::Generator(generator.get()).name_after(kernel.function);
  if (kernel.script->is_interpreted) {
    return generator.release();
  }
  if (const auto found = owners().find(kernel.script->code);
      found == owners().end() || found->second.kernel != &kernel) {
    Ref unit = Ref::steal(PyWeakref_NewRef(kernel.unit, nullptr));
    if (!unit) {
      return nullptr;
    }
    owners()[kernel.script->code] = {&kernel, std::move(unit)};
  }
  if (usual_next == nullptr) {
    usual_next = std::exchange(PyGen_Type.tp_iternext, next_item);
  }
  return cpython::Generator(generator.get()).mark() ? generator.release() : nullptr;
}

void release_generators(const Kernel& kernel) noexcept {
  std::erase_if(owners(), [&kernel](const auto& each) { return each.second.kernel == &kernel; });
}

}  // namespace pyhook::native
