#include "cpython/sampling.h"
#include "bindings/bindings.h"
#include "cpython/compat.h"
#include "cpython/loop_trap.h"
#include "sampling/sampler.h"
#include "sampling/ways_in.h"

namespace pyhook::bindings {
namespace {

bool is_sampling = false;

// None for a handler stops the sampler.
void sample_for(PyObject* handler, double threshold) {
  is_sampling = false;
  stop_sampler();
  activity().may_spend = false;
  for (const CodeRecord& record : all_records()) {
    if (record.code != nullptr && !record.headers.empty() &&
        (record.is_hot || record.is_given_up)) {
      cpython::clear_loop_trap(PyThreadState_Get(), record.code);
    }
  }
  cpython::free_trap_tool(PyThreadState_Get());
  hot_spots().set_threshold(threshold);
  if (!serve_hot_code(handler)) {
    py::throw_error_already_set();
  }
  is_sampling = handler != Py_None;
  if (is_sampling) {
    start_sampler();
  }
}

void pause_sampler() { stop_sampler(); }

void resume_sampler() {
  if (is_sampling) {
    start_sampler_after_fork();
  }
}

void forget_samples() {
  hot_spots() = {};
  activity().is_waiting = false;
  for (CodeRecord& record : all_records()) {
    PyCodeObject* const code = record.code;
    record = {};
    record.code = code;
  }
}

// A child's report must not count its parent's time again.
void forget_times() {
  hot_spots().forget_times();
  for (CodeRecord& record : all_records()) {
    record.interpreted_seconds = record.native_seconds = 0;
  }
}

CodeRecord& record_for(PyObject* code) {
  if (!PyCode_Check(code)) {
    raise_wrong_type("a code object", code);
  }
  return *record_of(cpython::as_code(code));
}

void note_compiled(PyObject* code) { hot_spots().note_compiled(record_for(code)); }

// For tests: as if a sample had just found this code hot.
void trap_loops(PyObject* code) {
  CodeRecord& record = record_for(code);
  record.is_hot = activity().may_spend = true;
  record.headers = cpython::loop_headers(record.code);
  cpython::set_loop_trap(PyThreadState_Get(), record.code);
}

void give_up_on(PyObject* code) {
  CodeRecord& record = record_for(code);
  record.is_hot = false;
  record.is_given_up = true;
}

// The seconds sampled and spent, and for each code object its own seconds and whether it is hot.
py::object sampled_times() {
  collect_native_times();
  const cpython::NoCollection no_collection;
  const py::object rows = to_object(Ref::steal(PyList_New(0)));
  for (const CodeRecord& each : all_records()) {
    if (each.code != nullptr &&
        (each.is_hot || each.interpreted_seconds + each.native_seconds > 0)) {
      const py::object row = to_object(
          Ref::steal(Py_BuildValue("OddO", each.code, each.interpreted_seconds, each.native_seconds,
                                   each.is_hot ? Py_True : Py_False)));
      PyList_Append(rows.ptr(), row.ptr());
    }
  }
  const Times& times = hot_spots().times();
  return to_object(Ref::steal(Py_BuildValue("ddO", times.sampled, times.spent, rows.ptr())));
}

}  // namespace

void bind_sampling() {
  py::def("sample_for", sample_for);
  py::def("pause_sampler", pause_sampler);
  py::def("resume_sampler", resume_sampler);
  py::def("forget_samples", forget_samples);
  py::def("forget_times", forget_times);
  py::def("note_compiled", note_compiled);
  py::def("trap_loops", trap_loops);
  py::def("give_up_on", give_up_on);
  py::def("sampled_times", sampled_times);
  py::scope().attr("ACTIVITY") =
      to_object(Ref::steal(PyCapsule_New(&activity(), Activity::kCapsule, nullptr)));
}

}  // namespace pyhook::bindings
