// What the built-in guards share, and the registry through which Python makes them by name.
#pragma once

#include <pyhook/guard.h>
#include <pyhook/tensor_view.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

namespace pyhook {

// The BranchKey families of the built-in guards.
enum class Family : std::uint8_t { type = 1, identity, value, length, shape, tensor };

constexpr BranchKey key_in(Family family, std::uint64_t hash, std::uint64_t variant = 0) noexcept {
  return {.family = mix(variant, 0) + static_cast<std::uint64_t>(family), .hash = hash};
}

// The other guard, if it is of the same class as `self`.
template <class T>
const T* cast_like(const T& /*self*/, const Guard& other) noexcept {
  return dynamic_cast<const T*>(&other);
}

// A negative size stands for any size from `smallest` up.
struct Dims {
  std::vector<std::int64_t> sizes;
  std::int64_t smallest = 0;
};

// The types that a factory's parameters may have. Each gives false if it has set an exception.
bool convert(PyObject* argument, PyObject*& parameter) noexcept;
bool convert(PyObject* argument, bool& parameter) noexcept;
bool convert(PyObject* argument, std::int64_t& parameter) noexcept;
bool convert(PyObject* argument, std::vector<std::int64_t>& parameter) noexcept;
template <class T>
bool convert(PyObject* argument, std::optional<T>& parameter) noexcept {
  return argument == Py_None || convert(argument, parameter.emplace());
}

// Registers a function that makes a guard, or gives null with an exception set. Define one as a
// constant beside the guard's class.
class GuardFactory {
 public:
  template <class... Parameters>
  GuardFactory(std::string_view name, Gc<Guard> (*make)(Parameters...)) noexcept {
    add(name, sizeof...(Parameters), [make]([[maybe_unused]] PyObject* const* arguments) {
      std::tuple<Parameters...> parameters;
      const bool converted = std::apply(
          [&](auto&... each) { return (convert(*arguments++, each) && ...); }, parameters);
      return converted ? std::apply(make, std::move(parameters)) : Gc<Guard>();
    });
  }

  using Make = std::function<Gc<Guard>(PyObject* const* arguments)>;

 private:
  static void add(std::string_view name, Py_ssize_t arity, Make make);
};

// The factory of a guard whose constructor does all the work.
template <class T, class... Parameters>
Gc<Guard> construct(Parameters... parameters) {
  return make_gc<T>(std::move(parameters)...);
}

// Calls the factory of that name with a tuple of arguments. Null if an exception is set.
Gc<Guard> make_guard(const char* name, PyObject* arguments);

}  // namespace pyhook
