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

PyObject* next_item(PyObject* generator) noexcept {
  Kernel* const kernel = kernel_for(cpython::Generator(generator));
  if (kernel == nullptr || kernel->script->is_interpreted) {
    return PyGen_Type.tp_iternext(generator);
  }
  const Ref kept = Ref::borrow(&kernel->head);
  Run run(*kernel, PyThreadState_Get());
  const cpython::RoomyStack roomy(run.thread);
  Script* last = kernel->script;
  return next_or_stop(run, last, generator);
}

PyTypeObject* subclass() noexcept {
  static PyTypeObject type = [] {
    PyTypeObject described = cpython::blank_type();
    described.tp_name = PyGen_Type.tp_name;
    described.tp_base = &PyGen_Type;
    described.tp_flags = Py_TPFLAGS_DISALLOW_INSTANTIATION;
    described.tp_iternext = next_item;
    return described;
  }();
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace

PyObject* adopt_generator(Kernel& kernel, Ref generator) noexcept {
  PyTypeObject* const type = generator ? subclass() : nullptr;
  if (type == nullptr) {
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
  Py_SET_TYPE(generator.get(), type);
  return generator.release();
}

void release_generators(const Kernel& kernel) noexcept {
  std::erase_if(owners(), [&kernel](const auto& each) { return each.second.kernel == &kernel; });
}

}  // namespace pyhook::native
