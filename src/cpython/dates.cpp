#include "cpython/dates.h"

#include <datetime.h>

#include "cpython/elements.h"

namespace pyhook::cpython {
namespace {

// A class of an extension module, which is known by its name until it has been met.
class Named {
 public:
  explicit constexpr Named(const char* name) noexcept : name_(name) {}

  [[nodiscard]] bool is_known_as(PyObject* object) const noexcept {
    return Py_TYPE(object) == type_;
  }
  bool has(PyObject* object) noexcept {
    if (type_ == nullptr && is_builtin(Py_TYPE(object), name_)) {
      type_ = as_type(Ref::borrow(as_object(Py_TYPE(object))).release());
    }
    return is_known_as(object);
  }

 private:
  const char* name_;
  const PyTypeObject* type_ = nullptr;
};

constinit Named dates("datetime.date");
constinit Named times("datetime.time");
constinit Named moments("datetime.datetime");
constinit Named durations("datetime.timedelta");
constinit Named zones("datetime.timezone");
constinit Named decimals("decimal.Decimal");

// CPython keeps this layout to itself.
struct Zone {
  PyObject head;
  PyObject* offset;
  PyObject* name;  // or null
};

bool is_plain_zone(PyObject* object) noexcept {
  const auto* const zone = reinterpret_cast<Zone*>(object);
  return zones.has(object) && durations.has(zone->offset) &&
         (zone->name == nullptr || PyUnicode_CheckExact(zone->name));
}

template <class Moment>
bool has_plain_zone(PyObject* object) noexcept {
  const auto* const moment = reinterpret_cast<Moment*>(object);
  return moment->hastzinfo == 0 || is_plain_zone(moment->tzinfo);
}

}  // namespace

bool is_plain_date(PyObject* object) noexcept {
  if (durations.is_known_as(object) || dates.is_known_as(object)) {
    return true;
  }
  if (moments.has(object)) {
    return has_plain_zone<PyDateTime_DateTime>(object);
  }
  return times.has(object) ? has_plain_zone<PyDateTime_Time>(object)
                           : dates.has(object) || durations.has(object) || is_plain_zone(object);
}

bool is_decimal(PyObject* object) noexcept { return decimals.has(object); }

}  // namespace pyhook::cpython
