#include "cpython/debugger.h"

#include <string_view>

#include "cpython/loop_trap.h"

namespace pyhook::cpython {
namespace {

bool is_coverage(PyObject* tracer) noexcept {
  if (tracer == nullptr) {
    return false;
  }
  PyObject* const owner = PyMethod_Check(tracer) ? PyMethod_GET_SELF(tracer) : tracer;
  const std::string_view name = Py_TYPE(owner)->tp_name;
  return name == "coverage.CTracer" || name == "PyTracer";
}

bool monitoring_debugger_registered() noexcept {
  constexpr int kDebuggerId = 0;
  PyObject* const monitoring = PySys_GetObject("monitoring");
  const Ref tool = Ref::steal(monitoring != nullptr
                                  ? PyObject_CallMethod(monitoring, "get_tool", "i", kDebuggerId)
                                  : nullptr);
  PyErr_Clear();
  return tool && tool.get() != Py_None;
}

}  // namespace

bool is_debugged(PyThreadState* thread) noexcept {
  clear_tracing_trap(thread);
  if (thread->c_tracefunc != nullptr && !is_coverage(thread->c_traceobj)) {
    return true;
  }
  const std::uint64_t version = monitoring_version(thread);
  if (version != debugger_free_version) {
    if (monitoring_debugger_registered()) {
      return true;
    }
    debugger_free_version = version;
  }
  return false;
}

}  // namespace pyhook::cpython
