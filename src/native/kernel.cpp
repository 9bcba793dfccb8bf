#include "native/kernel.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "cpython/compat.h"
#include "cpython/stack.h"
#include "native/call.h"
#include "native/converter.h"

namespace pyhook::native {
namespace {

constexpr Word kWordsOnStack = 96;
// Copying a byte takes well under a nanosecond, so this keeps the copy to a few percent of a call.
constexpr Word kNanosecondsPerUndoByte = 4;

struct Kernel {
  PyObject head;
  vectorcallfunc call;
  Program* program;
  Word undo_bytes;   // how much the next call may copy
  bool always_undo;  // set once a call has needed the copy
  bool disabled;     // a call failed where no copy would have helped
};

Kernel& as_kernel(PyObject* object) noexcept { return *reinterpret_cast<Kernel*>(object); }

Ref follow_path(const Input& input, PyObject* start) noexcept {
  Ref value = Ref::borrow(start);
  for (Py_ssize_t index = 0; value && index < PyTuple_GET_SIZE(input.path.get()); ++index) {
    PyObject* const step = PyTuple_GET_ITEM(input.path.get(), index);
    const auto read = PyTuple_GET_ITEM(step, 0) == Py_True ? PyObject_GetAttr : PyObject_GetItem;
    value = Ref::steal(read(value.get(), PyTuple_GET_ITEM(step, 1)));
  }
  return value;
}

// The words of one call: its inputs, which this releases, and then room for its result.
class Words {
 public:
  // NOLINTNEXTLINE(*-member-init): only the words in use are zeroed
  explicit Words(const Program& program) : program_(program) {
    const Word width = program.input_width + program.result.width;
    if (width > kWordsOnStack) {
      heap_.resize(static_cast<std::size_t>(width));
      words_ = heap_.data();
    }
    std::fill_n(words_, program.input_width, 0);
  }
  Words(const Words&) = delete;
  Words& operator=(const Words&) = delete;
  ~Words() {
    const Word* words = words_;
    for (const Input& input : program_.inputs) {
      if (input.layout.form == ValueLayout::Form::array) {
        const Ref dropped = Ref::steal(as_pointer<PyObject>(words[ArrayWords::kOwner]));
      } else if (input.layout.counted) {
        input.layout.release(words);
      }
      words += input.layout.width;
    }
  }

  bool unbox(Converter& converter, PyObject* const* arguments, Py_ssize_t count) {
    Word* words = words_;
    for (const Input& input : program_.inputs) {
      if (input.parameter >= count) {
        PyErr_SetString(PyExc_TypeError, "too few arguments for the compiled function");
        return false;
      }
      const Ref value =
          follow_path(input, input.parameter >= 0 ? arguments[input.parameter] : input.root.get());
      if (!value) {
        return false;
      }
      if (!converter.unbox(input.layout, value.get(), words)) {
        const Ref raised = Ref::steal(PyObject_CallOneArg(input.on_mismatch.get(), value.get()));
        return false;
      }
      words += input.layout.width;
    }
    return true;
  }

  [[nodiscard]] const Word* inputs() const noexcept { return words_; }
  [[nodiscard]] Word* result() const noexcept { return words_ + program_.input_width; }

 private:
  const Program& program_;
  std::array<Word, kWordsOnStack> stack_;
  std::vector<Word> heap_;
  Word* words_ = stack_.data();
};

void limit_recursion(Call& call) noexcept {
  static_cast<void>(cpython::stack_left());  // reads the bounds
  const cpython::StackBounds& bounds = cpython::stack_bounds;
  call.limits.stack_limit = static_cast<Word>(bounds.bottom + bounds.reserve);
  call.limits.depth_limit = cpython::recursion_left(PyThreadState_Get());
}

Word run_code(Call& call, const Words& words) noexcept {
  const Program& program = *call.program;
  call.forget_float_errors();
  const Word effects = program.code(&call, words.inputs(), words.result());
  if (effects >= 0 && !call.report_float_errors(effects)) {
    program.result.release(words.result());
    return -1;
  }
  return effects;
}

// Times the call, since its arrays are copied next time only if that is cheap beside this time.
Word run_and_budget_undo(Kernel& kernel, Call& call, const Words& words) noexcept {
  using Clock = std::chrono::steady_clock;
  if (!kernel.program->may_give_up || kernel.always_undo ||
      call.isolation.undo().bytes() <= Undo::kCheapBytes) {
    return run_code(call, words);
  }
  const Clock::time_point start = Clock::now();
  const Word effects = run_code(call, words);
  const Word elapsed = std::chrono::nanoseconds(Clock::now() - start).count();
  kernel.undo_bytes =
      std::clamp(elapsed / kNanosecondsPerUndoByte, Undo::kCheapBytes, Undo::kMostBytes);
  return effects;
}

// After a Fallback the interpreter must find everything as it was. After any other exception,
// the caller must find what had been done.
void clean_up_after_failure(Kernel& kernel, Call& call, Converter& converter) {
  const Undo& undo = call.isolation.undo();
  const bool falls_back = PyErr_ExceptionMatches(kernel.program->fallback.get()) != 0;
  if (call.blocking_effects != 0) {
    kernel.disabled = call.blocking_effects != Effects::kWroteArray || kernel.always_undo ||
                      undo.bytes() > Undo::kMostBytes;
  }
  if ((falls_back && !call.isolation.refused()) || call.blocking_effects != 0) {
    kernel.always_undo = true;
    kernel.undo_bytes = Undo::kMostBytes;
  }
  if (falls_back) {
    if (undo.saved() && call.isolation.after()) {
      undo.restore();
    }
    return;
  }
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  converter.write_back();
  PyErr_Restore(type, value, traceback);
}

Ref run(Kernel& kernel, PyObject* const* arguments, Py_ssize_t count) {
  const Program& program = *kernel.program;
  if (kernel.disabled) {
    PyErr_SetString(program.fallback.get(), "an earlier call could not finish in compiled code");
    return {};
  }
  Call call(program);
  Converter converter(&call.isolation);
  Words words(program);
  if (!words.unbox(converter, arguments, count)) {
    return {};
  }
  const bool wants_undo = program.may_give_up && call.isolation.undo().bytes() <= kernel.undo_bytes;
  if (!call.isolation.begin(program.irreversible_at, wants_undo)) {
    return {};
  }
  if (program.recursive) {
    limit_recursion(call);
  }
  const Word effects = run_and_budget_undo(kernel, call, words);
  if (effects < 0) {
    clean_up_after_failure(kernel, call, converter);
    return {};
  }
  Ref result = converter.write_back() ? converter.box(program.result, words.result()) : Ref();
  if (program.result.counted) {
    program.result.release(words.result());
  }
  return result;
}

PyObject* call_kernel(PyObject* self, PyObject* const* arguments, std::size_t count,
                      PyObject* /*keywords*/) noexcept {
  return run(as_kernel(self), arguments, PyVectorcall_NARGS(count)).release();
}

int traverse(PyObject* self, visitproc visitor, void* argument) noexcept {
  Visitor visit(visitor, argument);
  as_kernel(self).program->traverse(visit);
  return visit.status();
}

void deallocate(PyObject* self) noexcept {
  PyObject_GC_UnTrack(self);
  delete as_kernel(self).program;  // NOLINT(*-owning-memory): CPython constructs no members
  PyObject_GC_Del(self);
}

PyTypeObject* kernel_type() noexcept {
  static PyTypeObject type{};
  if (type.tp_name == nullptr) {
    Py_SET_REFCNT(&type, 1);
    type.tp_name = "pyhook._core.Kernel";
    type.tp_basicsize = sizeof(Kernel);
    type.tp_flags = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
    type.tp_vectorcall_offset = offsetof(Kernel, call);
    type.tp_call = PyVectorcall_Call;
    type.tp_traverse = traverse;
    type.tp_dealloc = deallocate;
  }
  return PyType_Ready(&type) == 0 ? &type : nullptr;
}

}  // namespace

Ref make_kernel(PyObject* description) {
  std::unique_ptr<Program> program = Program::parse(description);
  PyTypeObject* const type = program ? kernel_type() : nullptr;
  Kernel* const kernel = type != nullptr ? PyObject_GC_New(Kernel, type) : nullptr;
  if (kernel == nullptr) {
    return {};
  }
  kernel->call = call_kernel;
  kernel->program = program.release();
  kernel->undo_bytes = Undo::kMostBytes;
  kernel->always_undo = false;
  kernel->disabled = false;
  PyObject_GC_Track(kernel);
  return Ref::steal(as_object(kernel));
}

}  // namespace pyhook::native
