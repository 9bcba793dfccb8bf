#include <boost/python/class.hpp>

#include "bindings/calls.h"
#include "cpython/stack.h"
#include "dispatch/code_caches.h"
#include "dispatch/dispatcher.h"
#include "dispatch/hook.h"
#include "dispatch/miss_answer.h"

namespace pyhook::bindings {
namespace {

py::object make_cache(PyObject* site, PyObject* places, bool one_function, bool strict) {
  return to_object(make_gc<Cache>(site, make_layout(places, one_function), strict));
}

py::object make_entry(PyObject* checks, PyObject* target) {
  return to_object(make_gc<Entry>(make_checks(checks), target != Py_None ? target : nullptr));
}

// `recorded` is how long the call with these arguments took while it was recorded, or zero.
void put_on_trial(PyObject* entry, Nanoseconds short_call, bool reads_tensors, PyObject* arguments,
                  Nanoseconds recorded) {
  if (!PyTuple_Check(arguments)) {
    raise_wrong_type("a tuple", arguments);
  }
  const std::span items(PySequence_Fast_ITEMS(arguments), PyTuple_GET_SIZE(arguments));
  const CallSize size = size_of_call(items, reads_tensors);
  if (PyErr_Occurred() != nullptr) {
    py::throw_error_already_set();
  }
  unbox<Entry>(entry)->put_on_trial(short_call, reads_tensors).find(size)->recorded = recorded;
}

void let_wait(PyObject* entry, Nanoseconds time) { unbox<Entry>(entry)->wait_for(time); }

void remove_entry(PyObject* cache, PyObject* entry) {
  unbox<Cache>(cache)->remove(*unbox<Entry>(entry));
}

// False if an object that it guards has died already.
bool add_entry(PyObject* cache, PyObject* box) {
  const Gc<Entry> entry = unbox<Entry>(box);
  if (!unbox<Cache>(cache)->add(entry)) {
    py::throw_error_already_set();
  }
  return !entry->is_dead();
}

void reset_cache(PyObject* cache) { unbox<Cache>(cache)->reset(); }

void count_fallback(PyObject* cache) { unbox<Cache>(cache)->count_fallback(); }

py::object find_entry(PyObject* box, PyObject* description) {
  const Gc<Cache> cache = unbox<Cache>(box);
  const DescribedCall call(description, cache->layout());
  const Gc<Tree> tree = cache->tree();
  const Found found = tree ? tree->find(call.get()) : Found{.error = true};
  if (found.error) {
    py::throw_error_already_set();
  }
  return found.chain != nullptr ? to_object(Gc<Chain>(found.chain)) : py::object();
}

py::object list_failures(PyObject* box, PyObject* entry, PyObject* description) {
  const Gc<Cache> cache = unbox<Cache>(box);
  const DescribedCall call(description, cache->layout());
  return to_object(reference::list_failures(*unbox<Entry>(entry), cache->layout(), call.get()));
}

py::object answer_interpret(Py_ssize_t unasked) {
  return to_object(make_gc<MissAnswer>(MissAnswer::Interpret{unasked}));
}

py::object answer_entry(PyObject* entry) {
  return to_object(make_gc<MissAnswer>(MissAnswer::UseEntry{unbox<Entry>(entry)}));
}

py::object answer_result(PyObject* result) {
  return to_object(make_gc<MissAnswer>(MissAnswer::Return{Ref::borrow(result)}));
}

Counters cache_counters(PyObject* cache) { return unbox<Cache>(cache)->counters(); }

struct EntryState {
  bool is_interpreted;
  bool is_on_trial;
  std::uint64_t hits;
  std::uint64_t fallbacks;
  std::size_t polled;
  bool is_measured;
  Nanoseconds saved_ns;
};

EntryState entry_state(PyObject* box) {
  const Gc<Entry> entry = unbox<Entry>(box);
  const Trial* const trial = entry->trial();
  const std::optional<Nanoseconds> saved = trial != nullptr ? trial->saved() : std::nullopt;
  return {.is_interpreted = !entry->has_target() || (trial != nullptr && trial->has_lost()),
          .is_on_trial = trial != nullptr && !trial->has_ended_a_round(),
          .hits = entry->hits(),
          .fallbacks = entry->fallbacks(),
          .polled = entry->polled_count(),
          .is_measured = saved.has_value(),
          .saved_ns = saved.value_or(0)};
}

py::object sites_on(PyObject* code) {
  if (!PyCode_Check(code)) {
    raise_wrong_type("a code object", code);
  }
  py::object sites = to_object(Ref::steal(PyList_New(0)));
  for (const Gc<Cache>& cache : caches_on(cpython::as_code(code))) {
    if (cache->site() != nullptr && PyList_Append(sites.ptr(), cache->site()) != 0) {
      py::throw_error_already_set();
    }
  }
  return sites;
}

py::object swap_handler(PyObject* handler) { return to_object(set_handler(handler)); }

py::object seal(PyObject* type) {
  if (!PyType_Check(type)) {
    raise_wrong_type("a class", type);
  }
  seal_subclass(cpython::as_type(type));
  return to_object(Ref::borrow(type));
}

// Boost.Python knows no function type that is noexcept.
bool interpret(bool interpreting) { return set_interpreting(interpreting); }
bool is_installed() { return hook_is_installed(); }
std::size_t stack_left() { return cpython::stack_left(); }

}  // namespace

void bind_dispatch() {
  py::def("make_cache", make_cache);
  py::def("make_entry", make_entry);
  py::def("put_on_trial", put_on_trial);
  py::def("let_wait", let_wait);
  py::def("remove_entry", remove_entry);
  py::def("add_entry", add_entry);
  py::def("reset_cache", reset_cache);
  py::def("count_fallback", count_fallback);
  py::def("find_entry", find_entry);
  py::def("list_failures", list_failures);
  py::def("answer_interpret", answer_interpret);
  py::def("answer_entry", answer_entry);
  py::def("answer_result", answer_result);
  py::class_<Counters>("Counters", py::no_init)
      .def_readonly("hits", &Counters::hits)
      .def_readonly("misses", &Counters::misses)
      .def_readonly("fallbacks", &Counters::fallbacks)
      .def_readonly("debugged", &Counters::debugged)
      .def_readonly("too_deep", &Counters::too_deep)
      .def_readonly("unasked", &Counters::unasked);
  py::class_<EntryState>("EntryState", py::no_init)
      .def_readonly("is_interpreted", &EntryState::is_interpreted)
      .def_readonly("is_on_trial", &EntryState::is_on_trial)
      .def_readonly("hits", &EntryState::hits)
      .def_readonly("fallbacks", &EntryState::fallbacks)
      .def_readonly("polled", &EntryState::polled)
      .def_readonly("is_measured", &EntryState::is_measured)
      .def_readonly("saved_ns", &EntryState::saved_ns);
  py::def("cache_counters", cache_counters);
  py::def("entry_state", entry_state);
  py::def("sites_on", sites_on);
  py::def("set_handler", swap_handler);
  py::def("set_interpreting", interpret);
  py::def("hook_is_installed", is_installed);
  py::def("stack_left", stack_left);
  py::def("seal", seal);
  static PyMethodDef method{"call_under",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_under)),
                            METH_FASTCALL | METH_KEYWORDS, nullptr};
  py::scope().attr("call_under") = to_object(Ref::steal(PyCFunction_New(&method, nullptr)));
  py::scope().attr("Dispatcher") = to_object(Ref::borrow(as_object(dispatcher_type())));
  py::scope().attr("BoundDispatcher") = to_object(Ref::borrow(as_object(bound_dispatcher_type())));
}

}  // namespace pyhook::bindings
