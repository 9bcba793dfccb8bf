// The objects of `datetime` and `decimal` on which no operation runs Python.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

// An exact date, time, datetime, timedelta or timezone, in no zone but a `timezone`.
bool is_plain_date(PyObject* object) noexcept;
bool is_decimal(PyObject* object) noexcept;

// These two are for `timedelta`. The second is right only up to a million days, past 2**53.
PyObject* new_duration(PyTypeObject* type, std::int64_t microseconds) noexcept;
std::int64_t microseconds_in(PyObject* duration) noexcept;

}  // namespace pyhook::cpython
