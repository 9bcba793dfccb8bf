#include "native/calls.h"

#include <optional>
#include <string>

#include "cpython/elements.h"
#include "cpython/generators.h"
#include "cpython/small_dicts.h"
#include "native/adaptors.h"
#include "native/caches.h"
#include "native/containers.h"
#include "native/decorated.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

using cpython::as_function;

struct Armed {
  std::uint64_t thread = 0;
  PyObject* function = nullptr;
  Kernel* kernel = nullptr;
  Step* step = nullptr;
  Word serial = 0;  // if it is for each call, and not only the next
  bool is_from_compiled = false;
  bool is_builtins = false;  // The step calls a builtin or advances an iterator.
};
Armed armed;

// The serial numbers of the interceptions that have not ended.
std::vector<Word>& unended() noexcept {
  static auto* const all = new std::vector<Word>;
  return *all;
}

vectorcallfunc call_decorated = nullptr;  // as the first that was intercepted had it

vectorcallfunc& entry_of(PyObject* callable) noexcept {
  char* const place = reinterpret_cast<char*>(callable) + Py_TYPE(callable)->tp_vectorcall_offset;
  return *reinterpret_cast<vectorcallfunc*>(place);
}

vectorcallfunc usual_entry(PyObject* callable) noexcept {
  return PyFunction_Check(callable) ? shared.call_function : call_decorated;
}

PyObject* intercepted(PyObject* function, PyObject* const* arguments, std::size_t count,
                      PyObject* names) noexcept {
  vectorcallfunc& entry = entry_of(function);
  const vectorcallfunc usual = entry = usual_entry(function);
  PyThreadState* const thread = PyThreadState_Get();
  if (armed.function != function || armed.thread != thread->id) {
    return usual(function, arguments, count, names);
  }
  Armed own = std::exchange(armed, {});
  Run run(*own.kernel, thread);
  const Word start = own.kernel->clock;
  Binding binding;
  const auto positional = static_cast<std::size_t>(PyVectorcall_NARGS(count));
  const bool is_bound =
      binding.bind(run, own.step->reached, Call(function, arguments, positional, names));
  const auto call_as_usual = [&] {
    const TimedCall timed(run, binding.script == nullptr ? function : nullptr);
    return usual(function, arguments, count, names);
  };
  PyObject* const result = is_bound ? run_nested(run, binding, own.is_from_compiled)
                           : PyErr_Occurred() == nullptr ? call_as_usual()
                                                         : nullptr;
  if (own.serial != 0 && (is_bound || binding.script == nullptr) && entry == usual &&
      std::ranges::count(unended(), own.serial) != 0) {
    armed = own;
    entry = intercepted;
  }
  if (!own.is_builtins || result == nullptr) {
    return result;
  }
  own.step->is_intercepted |=
      is_long_call(binding.script, own.kernel->clock - start) || PyGen_CheckExact(result);
  Ref owned = Ref::steal(result);
  return follow_generator(run, result) ? owned.release() : nullptr;
}

PyObject* first_field(PyObject* object) noexcept {
  return *reinterpret_cast<PyObject**>(object + 1);
}

// The function behind a method, a `partial`, a `cmp_to_key` or a cache. Anything else stands for
// itself.
PyObject* behind(PyObject* callable) noexcept {
  if (const auto kind = cpython::library_of(callable);
      kind == cpython::Library::partial || kind == cpython::Library::key_wrapper) {
    callable = first_field(callable);
  }
  callable = PyMethod_Check(callable) ? PyMethod_GET_FUNCTION(callable) : callable;
  return cpython::library_of(callable) == cpython::Library::cached_function
             ? reinterpret_cast<CachedFunction*>(callable)->function
             : callable;
}

bool is_callback(PyObject* argument) noexcept {
  return PyFunction_Check(argument) || PyMethod_Check(argument) ||
         cpython::library_of(argument) == cpython::Library::key_wrapper;
}

bool takes_callback(PyObject* callable) noexcept {
  static constexpr std::array<std::string_view, 7> kNames{"sorted", "sort", "min", "max",
                                                          "reduce", "sub",  "subn"};
  const PyMethodDef* const method = PyCFunction_Check(callable)
                                        ? reinterpret_cast<PyCFunctionObject*>(callable)->m_ml
                                    : Py_IS_TYPE(callable, &PyMethodDescr_Type)
                                        ? reinterpret_cast<PyMethodDescrObject*>(callable)->d_method
                                        : nullptr;
  return method != nullptr && std::ranges::count(kNames, method->ml_name) != 0;
}

PyObject* held_by(PyTypeObject* type, PyObject* name) noexcept {
  return cpython::has_flag(type, Py_TPFLAGS_HEAPTYPE) ? cpython::class_lookup(type, name) : nullptr;
}

// The first that is written in Python of a metaclass's `__call__`, `__new__` and `__init__`.
PyObject* constructor_of(PyObject* cls) noexcept {
  static PyObject* const init = cpython::intern("__init__");
  static PyObject* const create = cpython::intern("__new__");
  static PyObject* const call = cpython::intern("__call__");
  if (PyObject* const own = held_by(Py_TYPE(cls), call); own != nullptr && PyFunction_Check(own)) {
    return own;
  }
  PyObject* const maker = held_by(cpython::as_type(cls), create);
  return maker != nullptr && Py_IS_TYPE(maker, &PyStaticMethod_Type)
             ? first_field(maker)
             : held_by(cpython::as_type(cls), init);
}

// The function that a builtin iterator calls for each item, or null.
PyObject* called_for_items(PyObject* iterator) noexcept {
  static PyObject* const get_item = cpython::intern("__getitem__");
  static PyObject* const next = cpython::intern("__next__");
  if (Py_IS_TYPE(iterator, &PyEnum_Type)) {
    iterator = reinterpret_cast<Enumerate*>(iterator)->iterator;
    if (is_python_iterator(iterator)) {
      return held_by(Py_TYPE(iterator), next);
    }
  }
  if (Py_IS_TYPE(iterator, &PySeqIter_Type) || Py_IS_TYPE(iterator, &PyReversed_Type)) {
    PyObject* const sequence = reinterpret_cast<SequenceIterator*>(iterator)->sequence;
    return sequence != nullptr ? held_by(Py_TYPE(sequence), get_item) : nullptr;
  }
  PyObject* const callable = Py_IS_TYPE(iterator, &PyMap_Type)
                                 ? reinterpret_cast<Map*>(iterator)->function
                             : Py_IS_TYPE(iterator, &PyFilter_Type) ? first_field(iterator)
                                                                    : nullptr;
  return callable == nullptr      ? nullptr
         : PyType_Check(callable) ? constructor_of(callable)
                                  : behind(callable);
}

// The special method of its first argument that a builtin calls, or null.
PyObject* name_called_by(PyObject* builtin) noexcept {
  static const auto* const names = [] {
    auto* const all = new std::unordered_map<std::string_view, PyObject*>;
    for (const char* const name : {"len", "int", "float", "str", "repr", "abs", "iter", "next",
                                   "hash", "bool", "round", "reversed"}) {
      (*all)[name] = cpython::intern(("__" + std::string(name) + "__").c_str());
    }
    for (const char* const name : {"list", "tuple", "set", "frozenset", "sorted", "sum", "min",
                                   "max", "any", "all", "enumerate", "zip"}) {
      (*all)[name] = all->at("iter");
    }
    return all;
  }();
  const auto found = names->find(name_of_builtin(builtin));
  return found != names->end() ? found->second : nullptr;
}

// The `__lt__` of the items that a sort without a key is given, or null.
PyObject* comparison_of(const Call& call) noexcept {
  static PyObject* const less = cpython::intern("__lt__");
  PyObject* const items = call.count == 1 ? call.arguments[0] : Py_None;
  PyObject* first = nullptr;
  if (PyList_CheckExact(items) && Py_SIZE(items) > 1) {
    first = items_of(items).front();
  } else if (PyAnySet_CheckExact(items)) {
    cpython::all_in_set(items, [&first](PyObject* key, Py_hash_t /*hash*/) {
      first = key;
      return false;
    });
  }
  const bool is_instance = first != nullptr && Py_TYPE(first)->tp_dealloc == shared.free_instance;
  PyObject* const found =
      is_instance && takes_callback(call.callable) ? held_by(Py_TYPE(first), less) : nullptr;
  return found != nullptr && PyFunction_Check(found) ? found : nullptr;
}

// What a builtin is likely to call once for each item, or null.
PyObject* callback_of(const Call& call) noexcept {
  static PyObject* const next = cpython::intern("__next__");
  if (!PyCFunction_Check(call.callable) && !Py_IS_TYPE(call.callable, &PyMethodDescr_Type) &&
      name_of_builtin(call.callable).empty()) {
    return nullptr;
  }
  for (PyObject* const argument : call.all()) {
    PyObject* const found = is_callback(argument)
                                ? (takes_callback(call.callable) ? behind(argument) : nullptr)
                            : is_python_iterator(argument) ? held_by(Py_TYPE(argument), next)
                                                           : called_for_items(argument);
    if (found != nullptr && PyFunction_Check(found)) {
      return found;
    }
  }
  return comparison_of(call);
}

// The Python code that gives or takes the attribute which the step names, or null.
PyObject* accessor_of(const Step& step, PyObject* object) noexcept {
  static PyObject* const get = cpython::intern("__get__");
  static PyObject* const set = cpython::intern("__set__");
  static PyObject* const get_missing = cpython::intern("__getattr__");
  static PyObject* const set_any = cpython::intern("__setattr__");
  const bool is_load = step.pushes != 0;
  PyObject* const found = held_by(Py_TYPE(object), step.value);
  PyObject* const hook = held_by(Py_TYPE(object), is_load ? get_missing : set_any);
  if (hook != nullptr && PyFunction_Check(hook) && (found == nullptr || !is_load)) {
    return hook;
  }
  if (found != nullptr && Py_TYPE(found)->tp_dealloc == shared.free_instance &&
      as_object(Py_TYPE(found)) != shared.decorator) {
    return held_by(Py_TYPE(found), is_load ? get : set);
  }
  if (found != nullptr && Py_IS_TYPE(found, &PyProperty_Type)) {
    const auto* const property = reinterpret_cast<Property*>(found);
    return is_load ? property->getter : property->setter;
  }
  return nullptr;
}

PyObject* method_of_operator(std::span<PyObject*> names, PyObject** top) noexcept {
  for (PyObject* const name : names.first(names.size() - 1)) {
    if (PyObject* const found = held_by(Py_TYPE(top[-2]), name)) {
      return found;
    }
  }
  return held_by(Py_TYPE(top[-1]), names.back());
}

// What the step is likely to call.
PyObject* special_method(const Step& step, PyObject** top) noexcept {
  static PyObject* const truth = cpython::intern("__bool__");
  static PyObject* const length = cpython::intern("__len__");
  if (step.form == load_method_form || (step.special == step.value && step.special != Py_None)) {
    return accessor_of(step, top[-1]);
  }
  if (step.special == Py_None) {
    return nullptr;
  }
  if (PyTuple_CheckExact(step.special)) {
    return method_of_operator(elements_of(step.special), top);
  }
  const bool is_call = step.form == call_form || step.form == call_unpacked_form;
  PyObject* const object = is_call ? Call(step, top).callable : top[-step.special_depth];
  if (PyObject* const function = is_call ? behind(object) : nullptr;
      function != nullptr && PyFunction_Check(function)) {
    return function;
  }
  if (step.form == call_form && Call(step, top).count != 0 &&
      Py_TYPE(Call(step, top).arguments[0])->tp_dealloc == shared.free_instance) {
    if (PyObject* const name = name_called_by(object)) {
      return held_by(Py_TYPE(Call(step, top).arguments[0]), name);
    }
  }
  if (is_call && PyType_Check(object)) {
    return constructor_of(object);
  }
  PyObject* const found = held_by(Py_TYPE(object), step.special);
  if (is_call && found != nullptr &&
      (Py_IS_TYPE(found, &PyClassMethod_Type) || Py_IS_TYPE(found, &PyStaticMethod_Type))) {
    return first_field(found);
  }
  if (found == nullptr && step.special == truth) {
    return held_by(Py_TYPE(object), length);
  }
  return found;
}

}  // namespace

std::string_view name_of_builtin(PyObject* callable) noexcept {
  if (PyType_Check(callable)) {
    const bool is_fixed = cpython::has_flag(cpython::as_type(callable), Py_TPFLAGS_IMMUTABLETYPE);
    return is_fixed ? cpython::as_type(callable)->tp_name : "";
  }
  PyObject* const owner =
      PyCFunction_CheckExact(callable) ? PyCFunction_GET_SELF(callable) : nullptr;
  const PyModuleDef* const module =
      owner != nullptr && PyModule_CheckExact(owner) ? PyModule_GetDef(owner) : nullptr;
  return module != nullptr && std::string_view(module->m_name) == "builtins"
             ? reinterpret_cast<PyCFunctionObject*>(callable)->m_ml->ml_name
             : "";
}

bool runs_in_c(PyObject* callable) noexcept {
  PyObject* const constructor = PyType_Check(callable) ? constructor_of(callable) : nullptr;
  return is_written_in_c(callable) ||
         (constructor != nullptr && Py_IS_TYPE(constructor, &PyWrapperDescr_Type));
}

// The Python side answers with a script's address, or with how many calls to wait, negated, and
// with whether those are timed.
Script* look_up_script(Run& run, PyObject* function, bool is_urgent, bool is_unforeseen) noexcept {
  constexpr std::size_t kMostCallees = 4000;
  auto& callees = *run.kernel->callees;
  PyObject* const code = as_function(function)->func_code;
  const auto found = callees.find(code);
  const bool is_known = found != callees.end();
  if (is_known) {
    Callee& callee = found->second;
    const Word wait = callee.calls_to_wait;
    callee.calls_to_wait -= static_cast<Word>(wait > 0);
    if (wait < 0 || (!is_urgent && wait > 0)) {
      return callee.script;
    }
  }
  const bool may_ask = is_urgent || (callees.size() < kMostCallees && run.may_compile());
  const char* const question = is_unforeseen ? "unforeseen_callee" : "callee";
  const Ref answer =
      may_ask ? run.ask(question, "Oi", function, static_cast<int>(is_known || is_urgent)) : Ref();
  if (!answer || as_function(function)->func_code != code) {
    return nullptr;
  }
  const Word number = PyLong_AsLongLong(PyTuple_GET_ITEM(answer.get(), 0));
  Callee& callee = callees[code];
  callee = number >= 0 ? Callee{reinterpret_cast<Script*>(number), -1}
                       : Callee{nullptr, -number, PyTuple_GET_ITEM(answer.get(), 1) == Py_True};
  return callee.script;
}

TimedCall::TimedCall(Run& run, PyObject* function) noexcept {
  if (function == nullptr || !PyFunction_Check(function)) {
    return;
  }
  const auto found = run.kernel->callees->find(as_function(function)->func_code);
  if (found != run.kernel->callees->end() && found->second.is_timed) {
    callee_ = &found->second;
    start_ = std::chrono::steady_clock::now();
  }
}

TimedCall::~TimedCall() {
  constexpr std::chrono::microseconds kOneCall{50};
  if (callee_ != nullptr && callee_->calls_to_wait > 0) {
    const Word calls = (std::chrono::steady_clock::now() - start_) / kOneCall;
    callee_->calls_to_wait = std::max<Word>(callee_->calls_to_wait - calls, 0);
  }
}

PyObject* unwrap(Run& run, PyObject* decorated, bool may_ask) noexcept {
  auto& wrapped = *run.kernel->wrapped;
  if (may_ask && !wrapped.contains(decorated) && run.may_compile()) {
    const Ref function = run.ask("unwrapped", "(O)", decorated);
    wrapped[decorated] = function && PyFunction_Check(function.get()) ? function.get() : nullptr;
  }
  const auto found = wrapped.find(decorated);
  return found != wrapped.end() ? found->second : nullptr;
}

bool Binding::bind_in_order(PyObject* self, const Call& call) noexcept {
  PyObject* const defaults = as_function(function)->func_defaults;
  const Word given = (self != nullptr ? 1 : 0) + static_cast<Word>(call.count);
  const Word missing = script->parameters - given;
  if (script->parameters > std::ssize(room_) || missing < 0 ||
      missing > (defaults != nullptr ? Py_SIZE(defaults) : 0)) {
    return false;
  }
  PyObject** next = room_.data();
  if (self != nullptr) {
    *next++ = self;
  }
  for (PyObject* const argument : call.all()) {
    *next++ = argument;
  }
  if (missing != 0) {
    defaults_ = Ref::borrow(defaults);
    for (PyObject* const value : cpython::elements_of(defaults).last(missing)) {
      *next++ = value;
    }
  }
  parameters = room_.data();
  return true;
}

bool Binding::bind_fold(Run& run, Step& step, const Call& call) noexcept {
  // A method's object comes first, and only keywords may follow.
  const std::size_t place = Py_IS_TYPE(call.callable, &PyMethodDescr_Type) ? 1 : 0;
  if (call.count != place + 1 ||
      !(PyGen_CheckExact(call.arguments[place]) || Py_IS_TYPE(call.arguments[place], &PyMap_Type) ||
        has_adaptor(call.arguments[place])) ||
      !run.kernel->compiles || cpython::is_observed(run.thread)) {
    return false;
  }
  PyObject* const source = call.arguments[place];
  const auto generator = [source] { return cpython::Generator(source); };
  const bool is_expression =
      PyGen_CheckExact(source) && Py_REFCNT(source) == 1 && generator().is_new() &&
      generator().is_resumable() &&
      PyUnicode_CompareWithASCIIString(generator().code()->co_name, "<genexpr>") == 0;
  function = is_expression ? generator().function() : shared.each;
  PyObject* const code = as_function(function)->func_code;
  if (step.folder == nullptr && run.may_compile()) {
    // It answers with the builtin, a script's address and whether that only gathers the items.
    const Ref answer = run.ask("fold", "OOOn", call.callable, code, run.top->script->owner,
                               &step - run.top->script->steps.data());
    if (!answer) {
      return false;
    }
    step.folder = PyTuple_GET_ITEM(answer.get(), 0);
    step.fold = static_cast<Script*>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(answer.get(), 1)));
    step.gathers = PyTuple_GET_ITEM(answer.get(), 2) == Py_True;
  }
  script = step.fold;
  room_[0] = is_expression ? cpython::from_slot(generator().slots().front()) : source;
  parameters = room_.data();
  return step.folder == call.callable && script != nullptr && as_object(script->code) == code;
}

bool Binding::bind_slowly(PyObject* self, const Call& call) noexcept {
  const PyCodeObject* const code = script->code;
  const auto has = [this](unsigned flag) { return cpython::code_has_flag(script->code, flag); };
  const int first = self != nullptr ? 1 : 0;
  const int given = first + static_cast<int>(call.count);
  const int named = code->co_argcount + code->co_kwonlyargcount;
  if (script->parameters > std::ssize(room_) || (given > code->co_argcount && !has(CO_VARARGS))) {
    return false;
  }
  std::optional<cpython::NoCollection> no_collection;
  if (has(CO_VARARGS | CO_VARKEYWORDS)) {
    no_collection.emplace();
  }
  std::fill_n(room_.begin(), script->parameters, nullptr);
  PyObject* const extra =
      has(CO_VARARGS) ? hold(PyTuple_New(std::max(given - code->co_argcount, 0))) : Py_None;
  PyObject* const rest = has(CO_VARKEYWORDS) ? hold(cpython::new_dict(nullptr)) : nullptr;
  if (extra == nullptr || (has(CO_VARKEYWORDS) && rest == nullptr)) {
    return false;
  }
  for (int index = 0; index < given; ++index) {
    PyObject* const argument = index < first ? self : call.arguments[index - first];
    if (index < code->co_argcount) {
      room_[index] = argument;
    } else {
      PyTuple_SET_ITEM(extra, index - code->co_argcount, Ref::borrow(argument).release());
    }
  }
  if (named < script->parameters) {
    room_[named] = extra;
    room_[script->parameters - 1] = rest != nullptr ? rest : extra;
  }
  if (!bind_keywords(call, rest)) {
    return false;
  }
  PyObject* const defaults = as_function(function)->func_defaults;
  PyObject* const keyword_defaults = as_function(function)->func_kwdefaults;
  for (int index = 0; index < named; ++index) {
    if (room_[index] != nullptr) {
      continue;
    }
    const Word place = (defaults != nullptr ? Py_SIZE(defaults) : 0) - code->co_argcount + index;
    cpython::NameCache name{.name = PyTuple_GET_ITEM(code->co_localsplusnames, index)};
    if (index >= code->co_argcount) {
      room_[index] = keyword_defaults != nullptr ? find_item(&name, keyword_defaults) : nullptr;
    } else if (place >= 0) {
      room_[index] = PyTuple_GET_ITEM(defaults, place);
    }
    if (room_[index] == nullptr) {
      return false;
    }
    if (index >= code->co_argcount) {
      hold(Ref::borrow(room_[index]).release());
    } else if (!defaults_) {
      defaults_ = Ref::borrow(defaults);
    }
  }
  parameters = room_.data();
  return true;
}

bool Binding::bind_keywords(const Call& call, PyObject* rest) noexcept {
  for (Word index = 0; call.names != nullptr && index < Py_SIZE(call.names); ++index) {
    if (!bind_keyword(PyTuple_GET_ITEM(call.names, index), call.arguments[call.count + index],
                      rest)) {
      return false;
    }
  }
  return call.keywords == nullptr ||
         all_in_dict(call.keywords, [&](PyObject* name, PyObject* value) {
           return bind_keyword(name, value, rest);
         });
}

bool Binding::bind_keyword(PyObject* name, PyObject* value, PyObject* rest) noexcept {
  if (!PyUnicode_CheckExact(name) || PyUnicode_CHECK_INTERNED(name) == 0) {
    return false;
  }
  const PyCodeObject* const code = script->code;
  PyObject** const all = PySequence_Fast_ITEMS(code->co_localsplusnames);
  const std::span own(all + code->co_posonlyargcount,
                      all + code->co_argcount + code->co_kwonlyargcount);
  if (const auto found = std::ranges::find(own, name); found != own.end()) {
    return std::exchange(room_[&*found - all], value) == nullptr;
  }
  if (rest == nullptr) {
    return false;
  }
  cpython::reuse_first_table(rest, name);
  return cpython::append_to_dict(rest, name, cpython::plain_hash(name), value) ||
         PyDict_SetItem(rest, name, value) == 0;
}

Interception::Interception(Run& run, Step& step, PyObject** top, bool is_from_compiled) noexcept {
  static Word count = 0;
  PyObject* const repeated = step.form == call_form       ? callback_of(Call(step, top))
                             : step.form == for_iter_form ? called_for_items(top[-1])
                                                          : nullptr;
  PyObject* const function = repeated != nullptr ? repeated : special_method(step, top);
  if (function == nullptr ||
      (!PyFunction_Check(function) && as_object(Py_TYPE(function)) != shared.decorator)) {
    return;
  }
  if (!PyFunction_Check(function) && call_decorated == nullptr) {
    call_decorated = entry_of(function);
  }
  if (entry_of(function) != usual_entry(function)) {
    return;
  }
  function_ = Ref::borrow(function);
  serial_ = repeated != nullptr ? unended().emplace_back(++count) : 0;
  const bool is_builtins = step.form == call_form && is_written_in_c(Call(step, top).callable);
  step.is_intercepted |= is_builtins && repeated != nullptr;
  armed = {run.thread->id,
           function,
           run.kernel,
           &step,
           serial_,
           is_from_compiled,
           is_builtins || step.form == for_iter_form};
  entry_of(function) = intercepted;
}

Interception::~Interception() {
  if (function_) {
    vectorcallfunc& entry = entry_of(function_.get());
    entry = entry == intercepted ? usual_entry(function_.get()) : entry;
    armed.function = nullptr;
    std::erase(unended(), serial_);
  }
}

}  // namespace pyhook::native
