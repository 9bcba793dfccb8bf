// The PEP 523 frame hook, which is installed while any thread has a handler.
//
// A handler is a Python object with `key`, a pair of objects that names its compiler, and
// `make_cache(code)`, which is called when that compiler first meets a code object.
#pragma once

#include <pyhook/ref.h>

namespace pyhook {

// Sets this thread's handler, or None, and gives the old one. Null if an exception is set.
Ref set_handler(PyObject* handler) noexcept;

// call_under(handler, function, *args, **kwargs), in the fast calling convention.
PyObject* call_under(PyObject* module, PyObject* const* arguments, Py_ssize_t count,
                     PyObject* keywords) noexcept;

bool hook_is_installed() noexcept;

// Serves a function's frame from the handler's cache, for the hook that serves hot code alone.
PyObject* offer_hot(PyThreadState* thread, _PyInterpreterFrame* frame, PyObject* handler,
                    PyObject* key) noexcept;

bool is_pyhooks_own(PyFunctionObject* function) noexcept;

}  // namespace pyhook
