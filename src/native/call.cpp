#include "native/call.h"

#include <cfenv>

#include "native/numpy_api.h"

namespace pyhook::native {
namespace {

constexpr int kFloatErrors = FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID;

// Converters for PyArg_ParseTuple's "O&".

int read_reference(PyObject* object, void* reference) noexcept {
  *static_cast<Ref*>(reference) = Ref::borrow(object != Py_None ? object : nullptr);
  return 1;
}

int read_layout(PyObject* description, void* layout) {
  std::optional<ValueLayout> parsed = ValueLayout::parse(description);
  if (!parsed) {
    return 0;
  }
  *static_cast<ValueLayout*>(layout) = std::move(*parsed);
  return 1;
}

int read_input(PyObject* description, void* address) {
  Input& input = *static_cast<Input*>(address);
  return PyArg_ParseTuple(description, "nO&O&O&O&", &input.parameter, read_reference, &input.root,
                          read_reference, &input.path, read_layout, &input.layout, read_reference,
                          &input.on_mismatch);
}

int read_slow_path(PyObject* description, void* address) {
  SlowPath& slow_path = *static_cast<SlowPath*>(address);
  return PyArg_ParseTuple(description, "O&O&O&O&", read_layout, &slow_path.operands, read_layout,
                          &slow_path.result, read_reference, &slow_path.perform, read_reference,
                          &slow_path.on_mismatch);
}

template <class T, int (*read)(PyObject*, void*)>
int read_all(PyObject* tuple, void* vector) {
  const Py_ssize_t size = PyTuple_Size(tuple);
  for (Py_ssize_t index = 0; index < size; ++index) {
    T& item = static_cast<std::vector<T>*>(vector)->emplace_back();
    if (read(PyTuple_GET_ITEM(tuple, index), &item) == 0) {
      return 0;
    }
  }
  return static_cast<int>(size >= 0);
}

PyObject* as_bool(bool value) noexcept { return value ? Py_True : Py_False; }

}  // namespace

std::unique_ptr<Program> Program::parse(PyObject* description) {
  auto program = std::make_unique<Program>();
  Word address = 0;
  PyObject* capsule = nullptr;
  int recursive = 0;
  int may_give_up = 0;
  int irreversible_at = 0;
  if (PyArg_ParseTuple(description, "nO&OO&O&O&O&O&O&ppi", &address, read_reference,
                       &program->machine_code, &capsule, read_all<Input, read_input>,
                       &program->inputs, read_layout, &program->result,
                       read_all<SlowPath, read_slow_path>, &program->slow_paths,
                       read_all<ValueLayout, read_layout>, &program->allocated, read_reference,
                       &program->fallback, read_reference, &program->on_float_error, &recursive,
                       &may_give_up, &irreversible_at) == 0) {
    return nullptr;
  }
  void* const table = PyCapsule_GetPointer(capsule, nullptr);
  if (table == nullptr) {
    return nullptr;
  }
  numpy_api = NumPyApi(static_cast<void**>(table));
  program->code = std::bit_cast<Code>(address);
  program->recursive = recursive != 0;
  program->may_give_up = may_give_up != 0;
  program->irreversible_at = static_cast<Exposure>(irreversible_at);
  for (const Input& input : program->inputs) {
    program->input_width += input.layout.width;
  }
  return program;
}

void Program::traverse(Visitor& visit) const noexcept {
  for (const Input& input : inputs) {
    visit(input.root);
    visit(input.on_mismatch);
  }
  for (const SlowPath& slow_path : slow_paths) {
    slow_path.operands.traverse(visit);
    visit(slow_path.perform);
    visit(slow_path.on_mismatch);
  }
  result.traverse(visit);
  visit(on_float_error);
}

void Call::forget_float_errors() const noexcept {
  if (program->on_float_error && std::fetestexcept(kFloatErrors) != 0) {
    std::feclearexcept(kFloatErrors);
  }
}

bool Call::report_float_errors(Word effects) noexcept {
  if (!program->on_float_error || std::fetestexcept(kFloatErrors) == 0) [[likely]] {
    return true;
  }
  if (!isolation.before(Exposure::python)) {
    return false;
  }
  const Ref reported = Ref::steal(PyObject_CallFunctionObjArgs(
      program->on_float_error.get(), as_bool(can_fall_back(effects)),
      as_bool(std::fetestexcept(FE_OVERFLOW) != 0), as_bool(std::fetestexcept(FE_UNDERFLOW) != 0),
      as_bool(std::fetestexcept(FE_INVALID) != 0), nullptr));
  std::feclearexcept(kFloatErrors);
  return reported && isolation.after();
}

}  // namespace pyhook::native
