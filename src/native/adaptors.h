// Iterators of `itertools` whose turns run Python code. A stand-in that is written in Python makes
// each turn on the real object, so that it can be profiled and compiled in.
#pragma once

#include <boost/container/static_vector.hpp>

#include "native/objects.h"

namespace pyhook::native {

// Whether it is such an iterator, as far as a quick look shows.
bool is_adaptor(PyObject* object) noexcept;
// The same, or a builtin iterator that takes its items from one.
bool has_adaptor(PyObject* object, int depth = 0) noexcept;

// All that an iterator of these classes refers to, whatever its source. Empty for another object.
using Referents = boost::container::static_vector<PyObject*, 5>;
Referents referents_of(PyObject* object) noexcept;

inline constexpr std::size_t kMostParts = 3;
// Lends the arguments of its stand-in. Zero if it has none.
Word read_parts(Run* run, PyObject* object, PyObject** room) noexcept;

// The rest are for Python. All but the first take an adaptor and the index of one of its fields.
PyObject* needs_stand_in(PyObject* module, PyObject* object) noexcept;
// One that other code has emptied meanwhile gives an iterator with no items.
PyObject* get_field(PyObject* module, PyObject* arguments) noexcept;
// For these two, no third argument stands for an empty field.
PyObject* field_is(PyObject* module, PyObject* arguments) noexcept;
PyObject* set_field(PyObject* module, PyObject* arguments) noexcept;
// These two are for a field that holds a number.
PyObject* get_count(PyObject* module, PyObject* arguments) noexcept;
PyObject* set_count(PyObject* module, PyObject* arguments) noexcept;

}  // namespace pyhook::native
