// CPython's private headers. Include this first, and only from src/cpython/*.cpp.
#pragma once

#define Py_BUILD_CORE_MODULE
#include <Python.h>

#undef HAVE_STD_ATOMIC  // <stdatomic.h> is not C++20
#undef _PyGC_FINALIZED  // 3.11 defines it twice

#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>

#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_object.h>

// pycore_ceval.h declares this, but is not C++.
extern "C" PyAPI_FUNC(void) _PyEval_FrameClearAndPop(PyThreadState*, _PyInterpreterFrame*);
#endif
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif
