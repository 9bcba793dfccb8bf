// The functions that compiled code calls. Each gives null or false with an exception set.
#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpython/concurrency.h"
#include "native/call.h"
#include "native/converter.h"
#include "native/kernel.h"
#include "native/numpy_api.h"
#include "tensors/numpy.h"

namespace pyhook::native {
namespace {

bool accept_result(const SlowPath& slow_path, PyObject* value, Word* result) {
  const bool is_private =
      slow_path.result.form == ValueLayout::Form::array && Py_REFCNT(value) == 1;
  std::fill_n(result, slow_path.result.width, 0);
  if (!Converter().unbox(slow_path.result, value, result)) {
    slow_path.result.release(result);
    return false;
  }
  if (is_private && numpy::as_array(value).base == nullptr) {
    result[ArrayWords::kFlags] = 0;
  }
  return true;
}

// A finaliser that ran now could resize an array before a view of it is made.
Ref box_operands(const SlowPath& slow_path, const Word* operands) {
  const cpython::NoCollection no_finalisers;
  return Converter().box(slow_path.operands, operands);
}

bool interpret(Call* call, Word index, const Word* operands, Word* result, Word effects) noexcept {
  const SlowPath& slow_path = call->program->slow_paths[static_cast<std::size_t>(index)];
  if (!call->isolation.before(Exposure::python) || !call->report_float_errors(effects)) {
    return false;
  }
  const Ref boxed = box_operands(slow_path, operands);
  const Ref value =
      boxed ? Ref::steal(PyObject_Call(slow_path.perform.get(), boxed.get(), nullptr)) : Ref();
  if (!value || !call->isolation.after()) {
    return false;
  }
  if (accept_result(slow_path, value.get(), result)) {
    call->forget_float_errors();
    return true;
  }
  const bool can_fall_back = call->can_fall_back(effects);
  call->blocking_effects = can_fall_back ? 0 : effects;
  const Ref raised = Ref::steal(PyObject_CallFunctionObjArgs(
      slow_path.on_mismatch.get(), can_fall_back ? Py_True : Py_False, value.get(), nullptr));
  return false;
}

const ValueLayout& allocated(const Call* call, Word index) noexcept {
  return call->program->allocated[static_cast<std::size_t>(index)];
}

// On failure no exception is left: the code then asks the interpreter, for NumPy's own error.
PyObject* make_array(const Call* call, Word layout, const Word* sizes, Word zeroed) noexcept {
  // NumPy releases the GIL while it allocates zeros, which would let other threads run.
  const bool zeroed_here = zeroed != 0 && cpython::other_thread_exists();
  const ValueLayout& made = allocated(call, layout);
  Ref array = numpy_api.allocate(made, sizes, zeroed != 0 && !zeroed_here);
  if (!array) {
    PyErr_Clear();
  } else if (zeroed_here) {
    const Word bytes = std::reduce(sizes, sizes + made.rank, made.item_size, std::multiplies());
    std::memset(numpy::as_array(array.get()).data, 0, static_cast<std::size_t>(bytes));
  }
  return array.release();
}

// Compiled code counts references to arrays itself, and calls this for the last one.
void drop_object(PyObject* object) noexcept { const Ref dropped = Ref::steal(object); }

void hold_object(PyObject* object) noexcept { static_cast<void>(Ref::borrow(object).release()); }

List* make_list(const Call* call, Word layout, Word size) noexcept {
  return new_list(&allocated(call, layout), size);
}

bool check_signals(Call* call) noexcept {
  Isolation& isolation = call->isolation;
  return isolation.before(Exposure::signals) && PyErr_CheckSignals() == 0 && isolation.after();
}

template <class Function>
std::pair<const char*, void*> symbol(const char* name, Function* function) noexcept {
  return {name, reinterpret_cast<void*>(function)};
}

}  // namespace

Ref runtime_symbols() noexcept {
  const std::array symbols{
      symbol("pyhook_interpret", interpret),     symbol("pyhook_check_signals", check_signals),
      symbol("pyhook_attempt", interpret),       symbol("pyhook_hold_object", hold_object),
      symbol("pyhook_make_array", make_array),   symbol("pyhook_drop_object", drop_object),
      symbol("pyhook_make_list", make_list),     symbol("pyhook_drop_list", release_list),
      symbol("pyhook_slice_list", slice_list),   symbol("pyhook_repeat_list", repeat_list),
      symbol("pyhook_splice_list", splice_list), symbol("pyhook_open_list", open_list),
  };
  Ref addresses = Ref::steal(PyDict_New());
  for (const auto& [name, function] : symbols) {
    const Ref address = addresses ? Ref::steal(PyLong_FromVoidPtr(function)) : Ref();
    if (!address || PyDict_SetItemString(addresses.get(), name, address.get()) != 0) {
      return {};
    }
  }
  return addresses;
}

}  // namespace pyhook::native
