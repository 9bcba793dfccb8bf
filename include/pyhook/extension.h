// For an extension module that defines a guard of its own. It need not link to pyhook.
#pragma once

#include <pyhook/guard.h>

#include <memory>

namespace pyhook {

// The capsule points to a std::unique_ptr<Guard>, which pyhook empties.
inline constexpr const char* kGuardCapsule = "pyhook.Guard.1";

// Makes a Python guard, shown as `name` in explanations. Null if an exception is set.
inline Ref to_python(std::unique_ptr<Guard> guard, const char* name) noexcept {
  const Ref module = Ref::steal(PyImport_ImportModule("pyhook.guards._objects"));
  if (!module) {
    return {};
  }
  const Ref capsule = Ref::steal(PyCapsule_New(&guard, kGuardCapsule, nullptr));
  if (!capsule) {
    return {};
  }
  Ref result =
      Ref::steal(PyObject_CallMethod(module.get(), "ExtensionGuard", "Os", capsule.get(), name));
  // A traceback may keep the capsule for longer than `guard` lives.
  PyCapsule_SetName(capsule.get(), nullptr);
  return result;
}

}  // namespace pyhook
