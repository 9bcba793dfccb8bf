#include "cpython/dates.h"

#include <datetime.h>

#include "cpython/elements.h"

namespace pyhook::cpython {
namespace {

constexpr std::int64_t kSecond = 1'000'000;  // microseconds
constexpr std::int64_t kDay = 86'400 * kSecond;

// CPython keeps this layout to itself.
struct Zone {
  PyObject head;
  PyObject* offset;
  PyObject* name;  // or null
};

bool is_plain_zone(PyObject* object) noexcept {
  const auto* const zone = reinterpret_cast<Zone*>(object);
  return library_of(object) == Library::timezone &&
         library_of(zone->offset) == Library::timedelta &&
         (zone->name == nullptr || PyUnicode_CheckExact(zone->name));
}

template <class Moment>
bool has_plain_zone(PyObject* object) noexcept {
  const auto* const moment = reinterpret_cast<Moment*>(object);
  return moment->hastzinfo == 0 || is_plain_zone(moment->tzinfo);
}

}  // namespace

bool is_plain_date(PyObject* object) noexcept {
  switch (library_of(object)) {
    case Library::date:
    case Library::timedelta:
      return true;
    case Library::datetime:
      return has_plain_zone<PyDateTime_DateTime>(object);
    case Library::time:
      return has_plain_zone<PyDateTime_Time>(object);
    default:
      return is_plain_zone(object);
  }
}

PyObject* new_duration(PyTypeObject* type, std::int64_t microseconds) noexcept {
  const std::int64_t days = microseconds / kDay - static_cast<int>(microseconds % kDay < 0);
  const std::int64_t rest = microseconds % kDay + (microseconds % kDay < 0 ? kDay : 0);
  PyObject* const made = type->tp_alloc(type, 0);
  if (auto* const duration = reinterpret_cast<PyDateTime_Delta*>(made)) {
    duration->hashcode = -1;
    duration->days = static_cast<int>(days);
    duration->seconds = static_cast<int>(rest / kSecond);
    duration->microseconds = static_cast<int>(rest % kSecond);
  } else {
    PyErr_Clear();
  }
  return made;
}

std::int64_t microseconds_in(PyObject* duration) noexcept {
  constexpr int kMostDays = 1'000'000;
  const int days = std::clamp(PyDateTime_DELTA_GET_DAYS(duration), -kMostDays, kMostDays);
  return days * kDay + PyDateTime_DELTA_GET_SECONDS(duration) * kSecond +
         PyDateTime_DELTA_GET_MICROSECONDS(duration);
}

bool is_decimal(PyObject* object) noexcept { return library_of(object) == Library::decimal; }

}  // namespace pyhook::cpython
