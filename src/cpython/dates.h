// The objects of `datetime` and `decimal` on which no operation runs Python.
#pragma once

#include "cpython/compat.h"

namespace pyhook::cpython {

// An exact date, time, datetime, timedelta or timezone, in no zone but a `timezone`.
bool is_plain_date(PyObject* object) noexcept;
bool is_decimal(PyObject* object) noexcept;

}  // namespace pyhook::cpython
