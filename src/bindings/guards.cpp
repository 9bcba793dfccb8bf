#include <pyhook/extension.h>

#include <boost/python/dict.hpp>

#include "bindings/calls.h"
#include "cpython/dicts.h"
#include "guards/chain_set.h"
#include "guards/factories.h"
#include "guards/reference.h"
#include "tensors/readers.h"

namespace pyhook::bindings {
namespace {

// The chains of a GuardTree.
class Chains final : public Traced {
 public:
  explicit Chains(Layout layout) noexcept : set(std::move(layout)) {}
  void traverse(Visitor& visit) const noexcept override { set.traverse(visit); }
  void break_cycles() noexcept override { set.clear(); }

  ChainSet set;
};

void throw_if_error() {
  if (PyErr_Occurred() != nullptr) {
    py::throw_error_already_set();
  }
}

py::object make_named_guard(const char* name, PyObject* arguments) {
  return to_object(make_guard(name, arguments));
}

py::object adopt_guard(PyObject* capsule) {
  auto* const guard =
      static_cast<std::unique_ptr<Guard>*>(PyCapsule_GetPointer(capsule, kGuardCapsule));
  throw_if_error();
  if (!*guard) {
    raise_wrong_type("a capsule that still has its guard", capsule);
  }
  return to_object(Gc<Guard>::adopt(std::move(*guard)));
}

bool check(PyObject* guard, PyObject* value) {
  const Verdict verdict = settle(unbox<Guard>(guard)->check(value));
  throw_if_error();
  return verdict == Verdict::pass;
}

py::object or_missing(PyObject* found) {
  throw_if_error();
  return to_object(Ref::borrow(found != nullptr ? found : missing()));
}

py::object expected(PyObject* guard) { return or_missing(unbox<Guard>(guard)->expected().get()); }

py::object make_expr(int kind, PyObject* payload, PyObject* operands) {
  std::vector<Gc<Expr>> inputs;
  for (PyObject* const operand : items_of(operands)) {
    inputs.push_back(unbox<Expr>(operand));
  }
  return to_object(Expr::make(static_cast<Expr::Kind>(kind), payload, std::move(inputs)));
}

py::object evaluate(PyObject* expr, PyObject* slots, PyObject* call) {
  const Layout layout = make_layout(slots, false);
  return to_object(
      reference::evaluate(*unbox<Expr>(expr), layout, DescribedCall(call, layout).get()));
}

py::object make_chains(PyObject* slots) {
  return to_object(make_gc<Chains>(make_layout(slots, false)));
}

void add_chain(PyObject* chains, PyObject* checks) {
  const Gc<Chain> chain = make_gc<Chain>(make_checks(checks));
  if (!chain || !unbox<Chains>(chains)->set.add(chain)) {
    py::throw_error_already_set();
  }
}

py::object find_chain(PyObject* chains, PyObject* description, bool strict) {
  ChainSet& set = unbox<Chains>(chains)->set;
  const Gc<Tree> tree = set.tree();
  throw_if_error();
  const DescribedCall call(description, set.layout());
  const Found found =
      strict ? reference::find_strictly(*tree, set.layout(), call.get()) : tree->find(call.get());
  throw_if_error();
  return found.chain != nullptr ? py::object(found.chain->order()) : py::object();
}

Ref tuple_of(const std::vector<std::int64_t>& extents) {
  Ref tuple = Ref::steal(PyTuple_New(std::ssize(extents)));
  for (Py_ssize_t index = 0; tuple && index < std::ssize(extents); ++index) {
    PyTuple_SET_ITEM(tuple.get(), index, PyLong_FromLongLong(extents[index]));
  }
  throw_if_error();
  return tuple;
}

// The fields of a View, by name, or None for what is no tensor.
py::object view_fields(PyObject* value) {
  TensorView view;
  if (read_tensor(value, view) != Verdict::pass) {
    throw_if_error();
    return {};
  }
  // Copied first, since making a tuple may run a finaliser that reshapes the tensor.
  const std::vector sizes(view.shape.begin(), view.shape.end());
  const std::vector steps(view.strides.begin(), view.strides.end());
  const Ref shape = view.has_shape ? tuple_of(sizes) : Ref::borrow(Py_None);
  return to_object(Ref::steal(
      Py_BuildValue("{si sO sI sk sk sO sO sO}", "kind", static_cast<int>(view.kind), "allocated",
                    view.allocated ? Py_True : Py_False, "flags", view.flags, "device", view.device,
                    "layout", view.layout, "dtype", view.dtype ? view.dtype.get() : Py_None,
                    "shape", shape.get(), "strides", tuple_of(steps).get())));
}

const char* library_of(PyObject* value) {
  for (const TensorLibrary* const library : tensor_libraries()) {
    if (library->reader().handles(Py_TYPE(value))) {
      return library->name;
    }
  }
  return nullptr;
}

template <class Enum>
NamedConstant named(const char* name, Enum value) {
  return {.name = name, .value = static_cast<std::size_t>(value)};
}

py::dict dict_of(std::span<const NamedConstant> constants) {
  py::dict dict;
  for (const auto& [name, value] : constants) {
    dict[name] = value;
  }
  return dict;
}

void export_constants() {
  const std::array expr_kinds{
      named("constant", Expr::Kind::constant),
      named("object", Expr::Kind::object),
      named("local", Expr::Kind::local),
      named("global", Expr::Kind::global),
      named("function", Expr::Kind::function),
      named("attribute", Expr::Kind::attribute),
      named("item", Expr::Kind::item),
      named("call", Expr::Kind::call),
      named("type_of", Expr::Kind::type_of),
      named("class_lookup", Expr::Kind::class_lookup),
      named("own_attribute", Expr::Kind::own_attribute),
      named("dict_lookup", Expr::Kind::dict_lookup),
      named("global_of", Expr::Kind::global_of),
      named("cell", Expr::Kind::cell),
  };
  const std::array tensor_kinds{
      named("dense", TensorView::Kind::dense),
      named("distributed", TensorView::Kind::distributed),
      named("other", TensorView::Kind::other),
  };
  const std::array tensor_flags{
      named("read_only", TensorView::read_only),
      named("misaligned", TensorView::misaligned),
      named("requires_grad", TensorView::requires_grad),
      named("conjugate", TensorView::conjugate),
      named("negative", TensorView::negative),
      named("weak_type", TensorView::weak_type),
      named("inference", TensorView::inference),
  };
  py::dict constants;
  py::dict settings_readers;
  for (const TensorLibrary* const library : tensor_libraries()) {
    constants[library->name] = dict_of(library->constants);
    if (library->settings_reader != nullptr) {
      settings_readers[library->name] =
          to_object(Ref::steal(PyCFunction_New(library->settings_reader, nullptr)));
    }
  }
  py::scope().attr("EXPR_KINDS") = dict_of(expr_kinds);
  py::scope().attr("TENSOR_KINDS") = dict_of(tensor_kinds);
  py::scope().attr("TENSOR_FLAGS") = dict_of(tensor_flags);
  py::scope().attr("LIBRARY_CONSTANTS") = constants;
  py::scope().attr("SETTINGS_READERS") = settings_readers;
}

void require_name(PyObject* name) {
  if (!PyUnicode_CheckExact(name)) {
    raise_wrong_type("a str", name);
  }
}

py::object class_lookup(PyObject* type, PyObject* name) {
  require_name(name);
  if (!PyType_Check(type)) {
    raise_wrong_type("a class", type);
  }
  return or_missing(cpython::class_lookup(cpython::as_type(type), name));
}

py::object own_attribute(PyObject* object, PyObject* name) {
  require_name(name);
  return or_missing(cpython::own_attribute(object, name));
}

}  // namespace

std::span<PyObject* const> items_of(PyObject* tuple) {
  if (!PyTuple_Check(tuple)) {
    raise_wrong_type("a tuple", tuple);
  }
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

Layout make_layout(PyObject* places, bool one_function) {
  if (!PyDict_CheckExact(places)) {
    raise_wrong_type("a dict", places);
  }
  return {.places = Ref::borrow(places), .one_function = one_function};
}

std::vector<Check> make_checks(PyObject* tuple) {
  const auto items = items_of(tuple);
  std::vector<Check> checks;
  for (std::size_t index = 0; index + 1 < items.size(); index += 2) {
    checks.push_back({.guard = unbox<Guard>(items[index]), .expr = unbox<Expr>(items[index + 1])});
  }
  return checks;
}

DescribedCall::DescribedCall(PyObject* description, const Layout& layout) {
  PyObject* arguments = nullptr;
  PyObject* function = nullptr;
  PyArg_ParseTuple(description, "OOO!O", &arguments, &function, &PyDict_Type, &call_.globals,
                   &call_.builtins);
  throw_if_error();
  for (PyObject* const argument : items_of(arguments)) {
    arguments_.push_back(argument != missing() ? argument : nullptr);
  }
  // Another thread may have given a GuardTree more names since the call was described.
  arguments_.resize(std::max<std::size_t>(arguments_.size(), PyDict_Size(layout.places.get())));
  call_.arguments = arguments_.data();
  call_.function = PyFunction_Check(function) ? cpython::as_function(function) : nullptr;
}

void bind_guards() {
  py::def("make_guard", make_named_guard);
  py::def("adopt_guard", adopt_guard);
  py::def("check", check);
  py::def("expected", expected);
  py::def("make_expr", make_expr);
  py::def("evaluate", evaluate);
  py::def("make_chains", make_chains);
  py::def("add_chain", add_chain);
  py::def("find_chain", find_chain);
  py::def("view_fields", view_fields);
  py::def("library_of", library_of);
  py::def("class_lookup", class_lookup);
  py::def("own_attribute", own_attribute);
  export_constants();
}

}  // namespace pyhook::bindings
