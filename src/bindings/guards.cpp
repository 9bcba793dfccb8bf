#include <pyhook/extension.h>

#include "bindings/calls.h"
#include "cpython/dicts.h"
#include "guards/chain_set.h"
#include "guards/factories.h"
#include "guards/reference.h"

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

template <auto kFactory, class... Arguments>
py::object make(Arguments... arguments) {
  return to_object(kFactory(arguments...));
}

Dims make_dims(PyObject* sizes, std::int64_t smallest) {
  Dims dims{.sizes = {}, .smallest = smallest};
  for (PyObject* const size : items_of(sizes)) {
    dims.sizes.push_back(PyLong_AsLongLong(size));
    throw_if_error();
  }
  return dims;
}

py::object make_shape_guard(PyObject* sizes, std::int64_t smallest, bool numpy_only) {
  return to_object(shape_guard(make_dims(sizes, smallest), numpy_only));
}

py::object make_tensor_guard(PyObject* example, PyObject* sizes) {
  return to_object(
      tensor_guard(example, sizes != Py_None ? std::optional(make_dims(sizes, 0)) : std::nullopt));
}

py::object make_keys_guard(PyObject* dict, PyObject* project) {
  if (!PyDict_Check(dict)) {
    raise_wrong_type("a dict", dict);
  }
  return to_object(keys_guard(dict, project));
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

py::object evaluate(PyObject* expr, PyObject* places, PyObject* call) {
  const Layout layout = make_layout(places, false);
  return to_object(
      reference::evaluate(*unbox<Expr>(expr), layout, DescribedCall(call, layout).get()));
}

py::object make_chains(PyObject* places) {
  return to_object(make_gc<Chains>(make_layout(places, false)));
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

py::object view_tensor(PyObject* value) {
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
      Py_BuildValue("iOIkkOOO", static_cast<int>(view.kind), view.allocated ? Py_True : Py_False,
                    view.flags, view.device, view.layout, view.dtype ? view.dtype.get() : Py_None,
                    shape.get(), tuple_of(steps).get())));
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
  py::def("type_guard", make<type_guard, PyObject*>);
  py::def("instance_guard", make<instance_guard, PyObject*>);
  py::def("identity_guard", make<identity_guard, PyObject*>);
  py::def("length_guard", make<length_guard, Py_ssize_t>);
  py::def("predicate_guard", make<predicate_guard, PyObject*>);
  py::def("truth_guard", make<truth_guard>);
  py::def("constant_guard", make<constant_guard, bool>);
  py::def("value_guard", make<value_guard, PyObject*, PyObject*>);
  py::def("keys_guard", make_keys_guard);
  py::def("dtype_guard", make<dtype_guard, PyObject*, bool>);
  py::def("shape_guard", make_shape_guard);
  py::def("no_allocation_guard", make<no_allocation_guard>);
  py::def("kind_guard", make<kind_guard, PyObject*>);
  py::def("tensor_guard", make_tensor_guard);
  py::def("array_value_guard", make<array_value_guard, PyObject*, PyObject*>);
  py::def("adopt_guard", adopt_guard);
  py::def("check", check);
  py::def("expected", expected);
  py::def("make_expr", make_expr);
  py::def("evaluate", evaluate);
  py::def("make_chains", make_chains);
  py::def("add_chain", add_chain);
  py::def("find_chain", find_chain);
  py::def("view_tensor", view_tensor);
  py::def("class_lookup", class_lookup);
  py::def("own_attribute", own_attribute);
}

}  // namespace pyhook::bindings
