#include "native/isolation.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "cpython/concurrency.h"
#include "native/numpy_api.h"
#include "tensors/numpy.h"

namespace pyhook::native {
namespace {

constexpr const char* kHookReason =
    "a callback for warnings could change its arrays or lists during the call";

bool is_array(PyObject* object) noexcept {
  return PyObject_TypeCheck(object, numpy_api.array_type()) != 0;
}

Storage storage_of(PyObject* owner) noexcept {
  if (is_array(owner)) {
    const numpy::Array& array = numpy::as_array(owner);
    return {.data = array.data,
            .size = std::reduce(array.sizes, array.sizes + array.rank, Word{1}, std::multiplies())};
  }
  Py_buffer buffer{};
  if (PyObject_GetBuffer(owner, &buffer, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    return {};
  }
  const Storage storage{.data = buffer.buf, .size = buffer.len};
  PyBuffer_Release(&buffer);
  return storage;
}

// Memory that NumPy did not allocate may be a mapping, which other processes write too.
bool has_foreign_memory(PyObject* array) noexcept {
  while (array != nullptr && is_array(array)) {
    array = numpy::as_array(array).base;
  }
  return array != nullptr;
}

bool has_warning_hook() noexcept {
  return cpython::loaded_global("warnings", "showwarning") !=
         cpython::loaded_global("warnings", "_showwarning_orig");
}

// This is what `numpy.geterrcall` reads, but it runs no Python code.
bool has_float_error_hook() noexcept {
  PyObject* const getter =
      cpython::loaded_global("numpy._core._multiarray_umath", "_get_extobj_dict");
  const Ref settings = Ref::steal(getter != nullptr ? PyObject_CallNoArgs(getter) : nullptr);
  PyErr_Clear();
  return !settings || PyDict_GetItemString(settings.get(), "call") != Py_None;
}

bool has_python_stdout() noexcept {
  static PyObject* const name = cpython::intern("write");
  PyObject* const stream = PySys_GetObject("stdout");
  if (stream == nullptr || stream == Py_None) {
    return false;
  }
  PyObject* const write = cpython::class_lookup(Py_TYPE(stream), name);
  return write == nullptr || !Py_IS_TYPE(write, &PyMethodDescr_Type);
}

}  // namespace

void Isolation::use(PyObject* array_or_buffer, bool written) {
  used_.push_back({.owner = Ref::borrow(array_or_buffer), .storage = storage_of(array_or_buffer)});
  if (written && is_array(array_or_buffer) && has_foreign_memory(array_or_buffer)) {
    writes_foreign_memory_ = true;
  }
}

bool Isolation::begin(Exposure irreversible_at, bool wants_undo) noexcept {
  irreversible_ = irreversible_at != Exposure::none;
  if ((writes_lists_ || !used_.empty()) && !require(irreversible_at)) {
    return false;
  }
  if (undo_.bytes() == 0) {
    return true;
  }
  // Without a copy, the call cannot go to the interpreter later. Nothing else may run, then.
  const bool is_racy = writes_foreign_memory_ || cpython::other_thread_is_busy();
  const bool is_cheap = !is_racy && undo_.bytes() <= Undo::kCheapBytes;
  if (!wants_undo && !is_cheap && find_other_code(Exposure::python) == nullptr) {
    return true;
  }
  if (is_racy) {
    return refuse(writes_foreign_memory_ ? "it writes to memory that other processes may share"
                                         : "it writes to an array while another thread is busy");
  }
  undo_.save();
  return undo_.saved() || require(Exposure::python);
}

bool Isolation::before(Exposure exposure) noexcept {
  if (writes_lists_ || undo_.saved()) {
    return require(exposure);
  }
  // Starting again after a thread or a signal handler has resized an array is as if that had come
  // first. A hook runs at a fixed point of the call, so it must not get to resize one.
  if (exposure < Exposure::python || ruled_out_ >= Exposure::python || used_.empty() ||
      std::exchange(hooks_ruled_out_, true)) {
    return true;
  }
  return !(has_warning_hook() || has_float_error_hook()) || refuse(kHookReason);
}

bool Isolation::after() noexcept {
  const auto is_in_place = [](const Used& used) {
    return storage_of(used.owner.get()) == used.storage;
  };
  if (std::ranges::all_of(used_, is_in_place)) [[likely]] {
    return true;
  }
  if (!irreversible_ && undo_.bytes() == 0) {
    return refuse("an array was resized during the call");
  }
  // Only code that `find_other_code` does not look for gets here, such as a profiler's callback.
  PyErr_SetString(PyExc_RuntimeError,
                  "an array was resized while compiled code was using it. The call has already had "
                  "side effects, so pyhook cannot hand it to the interpreter");
  return false;
}

const char* Isolation::find_other_code(Exposure exposure) noexcept {
  if (exposure <= ruled_out_) {
    return nullptr;
  }
  const auto is_open = [&](Exposure level) { return ruled_out_ < level && level <= exposure; };
  if (is_open(Exposure::python) && cpython::other_thread_exists()) {
    return "another thread could change its arrays or lists during the call";
  }
  if (!no_finalisers_) {
    no_finalisers_.emplace();
  }
  if (is_open(Exposure::signals) && cpython::has_signal_handler()) {
    return "a signal handler could change its arrays or lists during the call";
  }
  if (is_open(Exposure::python) && (has_warning_hook() || has_float_error_hook())) {
    return kHookReason;
  }
  if (is_open(Exposure::output) && has_python_stdout()) {
    return "sys.stdout runs Python code, which could change its arrays or lists during the call";
  }
  ruled_out_ = exposure;
  return nullptr;
}

bool Isolation::require(Exposure exposure) noexcept {
  const char* const reason = find_other_code(exposure);
  return reason == nullptr || refuse(reason);
}

bool Isolation::refuse(const char* reason) noexcept {
  refused_ = true;
  PyErr_SetString(fallback_, reason);
  return false;
}

}  // namespace pyhook::native
