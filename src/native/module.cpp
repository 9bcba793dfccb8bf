// The module `pyhook.backends.native._runtime`. Scripts and variants go by their addresses.
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include "cpython/instances.h"
#include "cpython/namespaces.h"
#include "native/adaptors.h"
#include "native/caches.h"
#include "native/containers.h"
#include "native/generators.h"
#include "native/loader.h"
#include "native/memory.h"
#include "native/objects.h"
#include "native/operator_calls.h"
#include "native/regex.h"
#include "native/regex_programs.h"
#include "native/sorting.h"
#include "native/stand_ins.h"
#include "native/unforeseen.h"
#include "native/vector_math.h"
#include "native/workers.h"

namespace pyhook::native {
namespace {

template <class T>
T* at(PyObject* address) noexcept {
  return static_cast<T*>(PyLong_AsVoidPtr(address));
}

// A capsule that owns the object, and an address: its own, unless another is given.
template <class T>
PyObject* give(T* object, void* address = nullptr) noexcept {
  const auto destroy = [](PyObject* capsule) {
    delete static_cast<T*>(PyCapsule_GetPointer(capsule, nullptr));
  };
  return Py_BuildValue("NN", PyCapsule_New(object, nullptr, destroy),
                       PyLong_FromVoidPtr(address != nullptr ? address : object));
}

bool parse_step(PyObject* fields, Script& script, Step& step) noexcept {
  const char* name = nullptr;
  int target = 0;
  int handler = 0;
  int sampled = 0;
  std::array<int, 3> flags{};
  if (PyArg_ParseTuple(fields, "siiiiiiiipppOOOii", &name, &step.argument, &step.depth, &step.pops,
                       &step.pushes, &step.offset, &step.resume, &target, &handler, flags.data(),
                       &flags[1], &flags[2], &step.value, &step.stub, &step.special,
                       &step.special_depth, &sampled) == 0) {
    return false;
  }
  const std::span forms = Forms::all();
  const auto found = std::ranges::find(forms, std::string_view(name), &NamedForm::name);
  if (found == forms.end()) {
    PyErr_Format(PyExc_ValueError, "no generic form for %s", name);
    return false;
  }
  step.form = found->form;
  step.target = target >= 0 ? &script.steps[target] : nullptr;
  step.handler = handler >= 0 ? &script.steps[handler] : nullptr;
  step.handler_wants_offset = flags[0] != 0;
  step.is_header = flags[1] != 0;
  step.is_cold = flags[2] != 0;
  step.samples.resize(sampled);
  step.cache.name = step.value;
  return !PyUnicode_CheckExact(step.value) || PyObject_Hash(step.value) != -1;
}

PyObject* make_script(PyObject* /*module*/, PyObject* arguments) noexcept {
  Script script;
  PyObject* steps = nullptr;
  int is_fold = 0;
  int is_counted = 0;
  if (PyArg_ParseTuple(arguments, "OO!iiippO!", &script.owner, &PyCode_Type, &script.code,
                       &script.parameters, &script.variables, &script.stack_size, &is_fold,
                       &is_counted, &PyList_Type, &steps) == 0) {
    return nullptr;
  }
  script.is_counted = is_counted != 0;
  script.is_fold = is_fold != 0;
  script.steps.resize(PyList_GET_SIZE(steps));
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(steps); ++index) {
    if (!parse_step(PyList_GET_ITEM(steps, index), script, script.steps[index])) {
      return nullptr;
    }
  }
  for (Step& step : script.steps) {
    if (step.form == suspend_form) {
      script.stops.push_back(&step);
      (&step)[1].is_header = true;
    }
  }
  return give(new Script(std::move(script)));
}

PyObject* first_step(PyObject* /*module*/, PyObject* script) noexcept {
  return PyLong_FromVoidPtr(at<Script>(script)->steps.data());
}

PyObject* make_variant(PyObject* /*module*/, PyObject* arguments) noexcept {
  Variant variant;
  Py_ssize_t code = 0;
  PyObject* table = nullptr;
  int makes_calls = 0;
  if (PyArg_ParseTuple(arguments, "OnO!O!pO", &variant.owner, &code, &PyTuple_Type, &variant.exits,
                       &PyList_Type, &table, &makes_calls, &variant.function) == 0) {
    return nullptr;
  }
  variant.code = reinterpret_cast<Variant::Code>(code);
  variant.function = variant.function != Py_None ? variant.function : nullptr;
  variant.makes_calls = makes_calls != 0;
  variant.failures.resize(PyTuple_GET_SIZE(variant.exits));
  for (PyObject* const word : std::span(PySequence_Fast_ITEMS(table), PyList_GET_SIZE(table))) {
    variant.table.push_back(PyLong_AsLongLong(word));
  }
  if (PyErr_Occurred() != nullptr) {
    return nullptr;
  }
  auto* const made = new Variant(std::move(variant));
  made->table.front() = std::bit_cast<Word>(made);
  return give(made);
}

PyObject* table_of(PyObject* /*module*/, PyObject* variant) noexcept {
  return PyLong_FromVoidPtr(at<Variant>(variant)->table.data());
}

PyObject* load(PyObject* /*module*/, PyObject* code) noexcept {
  LoadedCode* const loaded =
      LoadedCode::load(std::span(PyBytes_AS_STRING(code), PyBytes_GET_SIZE(code))).release();
  return loaded != nullptr ? give(loaded, loaded->entry()) : Ref::borrow(Py_None).release();
}

template <void (*kRelease)() noexcept>
PyObject* release(PyObject* /*module*/, PyObject* /*unused*/) noexcept {
  kRelease();
  Py_RETURN_NONE;
}

PyObject* usual_depth(PyObject* /*module*/, PyObject* address) noexcept {
  const Script& script = *at<Script>(address);
  return PyFloat_FromDouble(static_cast<double>(script.levels_passed) /
                            static_cast<double>(std::max<Word>(script.resumptions, 1)));
}

PyObject* failures(PyObject* /*module*/, PyObject* variant) noexcept {
  const std::vector<Word>& counts = at<Variant>(variant)->failures;
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(counts.data()),
                                   static_cast<Py_ssize_t>(counts.size() * sizeof(Word)));
}

// Takes a script and a step's index.
template <auto kField>
PyObject* count(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* script = nullptr;
  Py_ssize_t index = 0;
  return PyArg_ParseTuple(arguments, "On", &script, &index) != 0
             ? PyLong_FromLong(at<Script>(script)->steps[index].*kField)
             : nullptr;
}

PyObject* seconds_in_loops(PyObject* /*module*/, PyObject* script) noexcept {
  return PyFloat_FromDouble(std::chrono::duration<double>(at<Script>(script)->in_loops).count());
}

PyObject* raises_often(PyObject* /*module*/, PyObject* script) noexcept {
  return PyBool_FromLong(static_cast<long>(at<Script>(script)->raises_often));
}

PyObject* runs(PyObject* /*module*/, PyObject* script) noexcept {
  std::vector<int> all;
  std::ranges::transform(at<Script>(script)->steps, std::back_inserter(all), &Step::runs);
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(all.data()),
                                   static_cast<Py_ssize_t>(all.size() * sizeof(int)));
}

// By the index of each step that has called or resumed Python code, the script of the last.
template <Script* Step::* kField>
PyObject* scripts_by_step(PyObject* /*module*/, PyObject* script) noexcept {
  const std::vector<Step>& steps = at<Script>(script)->steps;
  Ref found = Ref::steal(PyDict_New());
  for (std::size_t index = 0; found && index < steps.size(); ++index) {
    if (steps[index].*kField != nullptr) {
      const Ref number = Ref::steal(PyLong_FromSize_t(index));
      found =
          number && PyDict_SetItem(found.get(), number.get(), (steps[index].*kField)->owner) == 0
              ? found
              : Ref();
    }
  }
  return found.release();
}

// Takes a script, a loop's header or -1 for the start, a variant or zero, and the code that
// the sampler is to count its time for.
PyObject* install(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* address = nullptr;
  Py_ssize_t index = 0;
  PyObject* variant = nullptr;
  PyObject* code = nullptr;
  if (PyArg_ParseTuple(arguments, "OnOO", &address, &index, &variant, &code) == 0) {
    return nullptr;
  }
  Script& script = *at<Script>(address);
  auto* const installed = at<Variant>(variant);
  if (installed != nullptr) {
    installed->marker |=
        std::bit_cast<std::uintptr_t>(shared.activity->record_of(cpython::as_code(code))) |
        (installed->makes_calls ? Activity::kMakesCalls : 0);
  }
  (index >= 0 ? script.steps[index].variant : script.variant) = installed;
  Py_RETURN_NONE;
}

// Takes a variant, its machine code, and its count of entries left.
PyObject* set_code(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* variant = nullptr;
  Py_ssize_t code = 0;
  Py_ssize_t entries = 0;
  if (PyArg_ParseTuple(arguments, "Onn", &variant, &code, &entries) == 0) {
    return nullptr;
  }
  Variant& own = *at<Variant>(variant);
  own.code = reinterpret_cast<Variant::Code>(code);
  own.entries_left = entries;
  own.marker = (own.marker & ~Activity::kIsQuick) | (entries > 0 ? Activity::kIsQuick : 0);
  Py_RETURN_NONE;
}

PyObject* set_price(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* script = nullptr;
  Py_ssize_t steps = 0;
  if (PyArg_ParseTuple(arguments, "On", &script, &steps) == 0) {
    return nullptr;
  }
  at<Script>(script)->price = steps;
  Py_RETURN_NONE;
}

PyObject* set_stopped(PyObject* /*module*/, PyObject* arguments) noexcept {
  Kernel* kernel = nullptr;
  int has_stopped = 0;
  if (PyArg_ParseTuple(arguments, "O!p", kernel_type(), &kernel, &has_stopped) == 0) {
    return nullptr;
  }
  kernel->has_stopped = has_stopped != 0;
  kernel->refresh();
  Py_RETURN_NONE;
}

PyObject* set_waiting(PyObject* /*module*/, PyObject* arguments) noexcept {
  Kernel* kernel = nullptr;
  int is_waiting = 0;
  if (PyArg_ParseTuple(arguments, "O!p", kernel_type(), &kernel, &is_waiting) == 0) {
    return nullptr;
  }
  kernel->is_waiting = is_waiting != 0;
  kernel->epoch = kernel->clock;
  kernel->refresh();
  Py_RETURN_NONE;
}

PyObject* set_endings(PyObject* /*module*/, PyObject* arguments) noexcept {
  static PyObject* const kept = Ref::borrow(arguments).release();
  return PyArg_ParseTuple(kept, "O!O!", &PyCode_Type, &shared.return_stub, &PyCode_Type,
                          &shared.raise_stub) != 0
             ? Ref::borrow(Py_None).release()
             : nullptr;
}

PyObject* leave_to_interpreter(PyObject* /*module*/, PyObject* script) noexcept {
  at<Script>(script)->is_interpreted = true;
  Py_RETURN_NONE;
}

PyObject* attribute_place(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyTypeObject* type = nullptr;
  PyObject* name = nullptr;
  return PyArg_ParseTuple(arguments, "O!U", &PyType_Type, &type, &name) != 0
             ? PyLong_FromLongLong(cpython::attribute_place(type, name))
             : nullptr;
}

PyObject* room_for_names(PyObject* /*module*/, PyObject* cls) noexcept {
  return PyLong_FromSsize_t(PyType_Check(cls) ? cpython::room_for_names(cpython::as_type(cls)) : 0);
}

PyObject* reserve_place(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyTypeObject* type = nullptr;
  PyObject* name = nullptr;
  if (PyArg_ParseTuple(arguments, "O!U", &PyType_Type, &type, &name) == 0) {
    return nullptr;
  }
  if (PyUnicode_CHECK_INTERNED(name) != 0) {
    cpython::reserve_place(type, name);
  }
  return Ref::borrow(Py_None).release();
}

PyObject* place_in_namespace(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyObject* dict = nullptr;
  PyObject* name = nullptr;
  return PyArg_ParseTuple(arguments, "O!U", &PyDict_Type, &dict, &name) != 0
             ? PyLong_FromLongLong(cpython::place_in_namespace(dict, name))
             : nullptr;
}

PyObject* storage_of(PyObject* /*module*/, PyObject* object) noexcept {
  return PyLong_FromLong(cpython::storage_of(object));
}

// Takes the yield stub, the decorators' type, `each`, and any class written in Python.
PyObject* set_up(PyObject* /*module*/, PyObject* arguments) noexcept {
  PyFunctionObject* function = nullptr;
  PyTypeObject* type = nullptr;
  if (PyArg_ParseTuple(arguments, "OOO!O!", &shared.yield_stub, &shared.decorator, &PyFunction_Type,
                       &function, &PyType_Type, &type) == 0) {
    return nullptr;
  }
  shared.yield_stub = Ref::borrow(shared.yield_stub).release();
  shared.each = Ref::borrow(as_object(function)).release();
  shared.call_function = function->vectorcall;
  shared.free_instance = type->tp_dealloc;
  Py_RETURN_NONE;
}

PyObject* set_numpy(PyObject* /*module*/, PyObject* capsule) noexcept {
  shared.numpy = static_cast<void**>(PyCapsule_GetPointer(capsule, nullptr));
  return shared.numpy != nullptr ? Ref::borrow(Py_None).release() : nullptr;
}

// Sets the count that starts a collection, and gives the old one.
PyObject* exchange_young_count(PyObject* /*module*/, PyObject* count) noexcept {
  int& young = cpython::young_generation(PyThreadState_Get()).count;
  return PyLong_FromLong(std::exchange(young, static_cast<int>(PyLong_AsLong(count))));
}

PyObject* get_thread_limit(PyObject* /*module*/, PyObject* /*unused*/) noexcept {
  return PyLong_FromLongLong(thread_limit());
}

// Gives what was left of the old count.
PyObject* force_exit(PyObject* /*module*/, PyObject* count) noexcept {
  return PyLong_FromLongLong(std::exchange(shared.exit_countdown, PyLong_AsLongLong(count)));
}

void put(PyObject* dict, const std::string& name, const Ref& value) noexcept {
  if (value) {
    PyDict_SetItemString(dict, name.c_str(), value.get());
  }
}

Ref symbols() noexcept {
  Ref all = Ref::steal(PyDict_New());
  for (const auto& [name, address] : Routines::all()) {
    put(all.get(), name, Ref::steal(PyLong_FromVoidPtr(address)));
  }
  for (const NamedForm& each : Forms::all()) {
    put(all.get(), each.name, Ref::steal(PyLong_FromSize_t(std::bit_cast<size_t>(each.perform))));
  }
  return all;
}

Ref offsets() noexcept {
  const std::initializer_list<std::pair<const char*, Word>> fields{
      {"error.args", offsetof(PyBaseExceptionObject, args)},
      {"run.breaker", offsetof(Run, breaker)},
      {"run.alarm", offsetof(Run, alarm)},
      {"run.first_alarm", offsetof(Run, first_alarm)},
      {"run.stretch", offsetof(Run, stretch)},
      {"run.stack_limit", offsetof(Run, stack_limit)},
      {"run.calls_left", offsetof(Run, calls_left)},
      {"run.witness", offsetof(Run, witness)},
      {"run.has_finalisers", offsetof(Run, has_finalisers)},
      {"run.function", offsetof(Run, function)},
      {"place.none", cpython::kNoPlace},
      {"place.elsewhere", cpython::kElsewhere},
      {"partial.func", offsetof(Partial, function)},
      {"partial.args", offsetof(Partial, arguments)},
      {"partial.keywords", offsetof(Partial, keywords)},
      {"property.getter", offsetof(Property, getter)},
      {"property.setter", offsetof(Property, setter)},
      {"run.exit", offsetof(Run, exit)},
      {"run.top", offsetof(Run, top)},
      {"slot.is_pointer", cpython::to_slot(nullptr) == nullptr},
      {"activation.function", offsetof(Activation, function)},
      {"regex.most_marks", regex::kMostMarks},
      {"step.often_raised", kOftenRaised},
      {"step.end", sizeof(Step)},
      {"name_cache.end", sizeof(cpython::NameCache)},
      {"object.count", 0},
      {"object.type", offsetof(PyObject, ob_type)},
      {"object.end", sizeof(PyObject)},
      {"int.end", sizeof(PyLongObject)},
      {"object.size", offsetof(PyVarObject, ob_size)},
      {"type.flags", offsetof(PyTypeObject, tp_flags)},
      {"tuple.items", offsetof(PyTupleObject, ob_item)},
      {"cached.function", offsetof(CachedFunction, function)},
      {"cached.keyword_mark", offsetof(CachedFunction, keyword_mark)},
      {"type.version", offsetof(PyTypeObject, tp_version_tag)},
      {"dict.keys", offsetof(PyDictObject, ma_keys)},
      {"keys.version", cpython::offset_of_keys_version()},
      {"namespace.none", cpython::kNoNamespace},
      {"function.globals", offsetof(PyFunctionObject, func_globals)},
      {"function.builtins", offsetof(PyFunctionObject, func_builtins)},
      {"dict.end", sizeof(PyDictObject)},
      {"getter.count", offsetof(ItemGetter, count)},
      {"getter.index", offsetof(ItemGetter, index)},
      {"set.size", offsetof(PySetObject, used)},
      {"list.items", offsetof(PyListObject, ob_item)},
      {"bytes.items", offsetof(PyBytesObject, ob_sval)},
      {"memoryview.items", offsetof(PyMemoryViewObject, view) + offsetof(Py_buffer, buf)},
      {"bytearray.items", offsetof(PyByteArrayObject, ob_start)},
      {"str.size", offsetof(PyASCIIObject, length)},
      {"str.state", offsetof(PyASCIIObject, state)},
      {"str.ascii_items", sizeof(PyASCIIObject)},
      {"str.other_items", sizeof(PyCompactUnicodeObject)},
      {"cell.contents", offsetof(PyCellObject, ob_ref)},
      {"function.code", offsetof(PyFunctionObject, func_code)},
      {"function.closure", offsetof(PyFunctionObject, func_closure)},
      {"function.defaults", offsetof(PyFunctionObject, func_defaults)},
      {"function.keyword_defaults", offsetof(PyFunctionObject, func_kwdefaults)},
      {"method.function", offsetof(PyMethodObject, im_func)},
      {"method.self", offsetof(PyMethodObject, im_self)},
      {"builtin.definition", offsetof(PyCFunctionObject, m_ml)},
      {"builtin.self", offsetof(PyCFunctionObject, m_self)},
      {"descriptor.definition", offsetof(PyMethodDescrObject, d_method)},
      {"iterator.index", offsetof(SequenceIterator, index)},
      {"iterator.sequence", offsetof(SequenceIterator, sequence)},
      {"enumerate.index", offsetof(Enumerate, index)},
      {"enumerate.iterator", offsetof(Enumerate, iterator)},
      {"typed_array.items", offsetof(TypedArray, items)},
      {"typed_array.format", offsetof(TypedArray, format)},
      {"array.data", offsetof(NumPyArray, data)},
      {"array.rank", offsetof(NumPyArray, rank)},
      {"array.sizes", offsetof(NumPyArray, sizes)},
      {"array.strides", offsetof(NumPyArray, strides)},
      {"array.dtype", offsetof(NumPyArray, dtype)},
      {"array.flags", offsetof(NumPyArray, flags)},
  };
  Ref all = Ref::steal(PyDict_New());
  for (const auto& [name, offset] : fields) {
    put(all.get(), name, Ref::steal(PyLong_FromLongLong(offset)));
  }
  return all;
}

// From now on, it is the box of each float that is equal to it.
PyObject* name_infinity(PyObject* /*module*/, PyObject* infinity) noexcept {
  if (!PyFloat_CheckExact(infinity) || !std::isinf(PyFloat_AS_DOUBLE(infinity))) {
    return PyErr_Format(PyExc_TypeError, "infinity must be an infinite float, not %R", infinity);
  }
  const auto place = static_cast<std::size_t>(PyFloat_AS_DOUBLE(infinity) < 0);
  const Ref old =
      Ref::steal(std::exchange(cpython::named_infinities[place], Ref::borrow(infinity).release()));
  Py_RETURN_NONE;
}

}  // namespace
}  // namespace pyhook::native

PyMODINIT_FUNC PyInit__runtime() {  // NOLINT(*-reserved-identifier, *-identifier-naming)
  using namespace pyhook;           // NOLINT(*-using-namespace)
  using namespace pyhook::native;   // NOLINT(*-using-namespace)
  static std::array methods{
      PyMethodDef{"make_script", make_script, METH_VARARGS, nullptr},
      PyMethodDef{"resume_iterator", resume_iterator, METH_VARARGS, nullptr},
      PyMethodDef{"count_cached_call", count_cached_call, METH_VARARGS, nullptr},
      PyMethodDef{"recall_result", recall_result, METH_VARARGS, nullptr},
      PyMethodDef{"keep_result", keep_result, METH_VARARGS, nullptr},
      PyMethodDef{"begin_sort", begin_sort, METH_O, nullptr},
      PyMethodDef{"end_sort", end_sort, METH_VARARGS, nullptr},
      PyMethodDef{"end_indexing", end_indexing, METH_O, nullptr},
      PyMethodDef{"column_of", column_of, METH_VARARGS, nullptr},
      PyMethodDef{"take_number", take_number, METH_O, nullptr},
      PyMethodDef{"needs_stand_in", needs_stand_in, METH_O, nullptr},
      PyMethodDef{"get_field", get_field, METH_VARARGS, nullptr},
      PyMethodDef{"field_is", field_is, METH_VARARGS, nullptr},
      PyMethodDef{"set_field", set_field, METH_VARARGS, nullptr},
      PyMethodDef{"get_count", get_count, METH_VARARGS, nullptr},
      PyMethodDef{"set_count", set_count, METH_VARARGS, nullptr},
      PyMethodDef{"name_infinity", name_infinity, METH_O, nullptr},
      PyMethodDef{"freeze", freeze, METH_O, nullptr},
      PyMethodDef{"refusal_of", refusal_of, METH_VARARGS, nullptr},
      PyMethodDef{"missing_attribute", missing_attribute, METH_VARARGS, nullptr},
      PyMethodDef{"calls_from_c", scripts_by_step<&Step::reached>, METH_O, nullptr},
      PyMethodDef{"python_calls", scripts_by_step<&Step::callee>, METH_O, nullptr},
      PyMethodDef{"first_step", first_step, METH_O, nullptr},
      PyMethodDef{"make_variant", make_variant, METH_VARARGS, nullptr},
      PyMethodDef{"load", load, METH_O, nullptr},
      PyMethodDef{"trim_heap", release<trim_heap>, METH_NOARGS, nullptr},
      PyMethodDef{"unmap_llvm", release<unmap_llvm>, METH_NOARGS, nullptr},
      PyMethodDef{"usual_depth", usual_depth, METH_O, nullptr},
      PyMethodDef{"failures", failures, METH_O, nullptr},
      PyMethodDef{"install", install, METH_VARARGS, nullptr},
      PyMethodDef{"set_code", set_code, METH_VARARGS, nullptr},
      PyMethodDef{"table_of", table_of, METH_O, nullptr},
      PyMethodDef{"set_price", set_price, METH_VARARGS, nullptr},
      PyMethodDef{"set_stopped", set_stopped, METH_VARARGS, nullptr},
      PyMethodDef{"set_waiting", set_waiting, METH_VARARGS, nullptr},
      PyMethodDef{"set_endings", set_endings, METH_VARARGS, nullptr},
      PyMethodDef{"leave_to_interpreter", leave_to_interpreter, METH_O, nullptr},
      PyMethodDef{"runs", runs, METH_O, nullptr},
      PyMethodDef{"raises", count<&Step::raises>, METH_VARARGS, nullptr},
      PyMethodDef{"raises_often", raises_often, METH_O, nullptr},
      PyMethodDef{"lazy_gain", count<&Step::lazy_gain>, METH_VARARGS, nullptr},
      PyMethodDef{"seconds_in_loops", seconds_in_loops, METH_O, nullptr},
      PyMethodDef{"computes", count<&Step::computes>, METH_VARARGS, nullptr},
      PyMethodDef{"attribute_place", attribute_place, METH_VARARGS, nullptr},
      PyMethodDef{"room_for_names", room_for_names, METH_O, nullptr},
      PyMethodDef{"reserve_place", reserve_place, METH_VARARGS, nullptr},
      PyMethodDef{"place_in_namespace", place_in_namespace, METH_VARARGS, nullptr},
      PyMethodDef{"generator_state", generator_state, METH_O, nullptr},
      PyMethodDef{"storage_of", storage_of, METH_O, nullptr},
      PyMethodDef{"pattern_code", regex::pattern_code, METH_O, nullptr},
      PyMethodDef{"set_up", set_up, METH_VARARGS, nullptr},
      PyMethodDef{"set_operators", set_operators, METH_O, nullptr},
      PyMethodDef{"set_numpy", set_numpy, METH_O, nullptr},
      PyMethodDef{"exchange_young_count", exchange_young_count, METH_O, nullptr},
      PyMethodDef{"find_vector_math", find_vector_math, METH_O, nullptr},
      PyMethodDef{"thread_limit", get_thread_limit, METH_NOARGS, nullptr},
      PyMethodDef{"force_exit", force_exit, METH_O, nullptr},
      PyMethodDef{},
  };
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_runtime", nullptr, -1, methods.data(), {}, {}, {}, {}};
  shared.hook = cpython::frame_hook_slot(PyThreadState_Get());
  cpython::young = &cpython::young_generation(PyThreadState_Get());
  shared.collector_switch = &cpython::collector_switch(PyThreadState_Get());
  shared.activity = static_cast<Activity*>(PyCapsule_Import(Activity::kCapsule, 0));
  if (shared.activity == nullptr) {
    return nullptr;
  }
  shared.activity->step_hook = step_hook;
  shared.warnings = PyImport_ImportModule("warnings");
  const bool is_ready =
      shared.warnings != nullptr && regex::import_types() && cpython::probe_ended_generators();
  Ref module = Ref::steal(is_ready ? PyModule_Create(&definition) : nullptr);
  if (!module) {
    return nullptr;
  }
  PyObject* const names = PyModule_GetDict(module.get());
  put(names, "Kernel", Ref::borrow(as_object(kernel_type())));
  shared.skipped = PyObject_CallNoArgs(as_object(&PyBaseObject_Type));
  put(names, "SKIPPED", Ref::borrow(shared.skipped));
  shared.ended = PyObject_CallNoArgs(as_object(&PyBaseObject_Type));
  put(names, "ENDED", Ref::borrow(shared.ended));
  put(names, "MODULES", Ref::borrow(PyImport_GetModuleDict()));
  put(names, "SYMBOLS", symbols());
  put(names, "OFFSETS", offsets());
  return PyErr_Occurred() == nullptr ? module.release() : nullptr;
}
