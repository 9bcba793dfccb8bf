#include "native/lazy_frames.h"

#include "native/calls.h"
#include "native/operator_calls.h"
#include "native/special_calls.h"

namespace pyhook::native {

// The frames of a variant that is making such a call. Its state owns all that they would hold.
struct LazyFrames {
  LazyFrames* outer;        // of its own caller, unless those were pushed before this call
  const Word* description;  // the count of frames, and then a `DescribedFrame` for each
  const Word* words;
  Activation* top;  // These two are the run's, as the variant has them.
  Word base;
  Word count;                    // of its frames, and of all the outer ones
  Activation* pushed = nullptr;  // the innermost frame, once they are there
  bool is_loss = false;          // They would have been needed even with all callees compiled.
};

namespace {

// A source is the complement of the index of a word that is an object, or else a shape's address.
struct Variable {
  Word index;
  Word source;
};

// Those of its variables follow that a real frame may not have yet.
struct DescribedFrame {
  Script* script;
  Word step;
  Word function;  // a source
  std::size_t count;

  [[nodiscard]] std::span<const Variable> variables() const noexcept {
    return {reinterpret_cast<const Variable*>(this + 1), count};
  }
};

template <class Visit>
void for_each_frame(const LazyFrames& frames, Visit visit) noexcept {
  const auto* frame = reinterpret_cast<const DescribedFrame*>(frames.description + 1);
  for (Word level = frames.base; level < frames.base + *frames.description; ++level) {
    visit(level, *frame);
    frame = reinterpret_cast<const DescribedFrame*>(std::to_address(frame->variables().end()));
  }
}

[[gnu::always_inline]] inline Ref box(Word source, const Word* words) noexcept {
  if (source < 0) [[likely]] {
    return Ref::borrow(std::bit_cast<PyObject*>(words[-1 - source]));
  }
  Ref made = box_shape(std::bit_cast<PyObject*>(source), words);
  if (!made && PyErr_Occurred() != nullptr) {
    Py_FatalError("no memory for a small object");
  }
  return made;
}

void push(Run& run, const LazyFrames& frames) noexcept {
  for_each_frame(frames, [&](Word level, const DescribedFrame& frame) {
    Activation* activation = run.at_level(level);
    if (activation == nullptr) {
      activation = &run.push(box(frame.function, frames.words).get(), *frame.script);
    }
    for (const auto [index, source] : frame.variables()) {
      activation->exchange(index, box(source, frames.words));
    }
    activation->go_to(&frame.script->steps[frame.step]);
  });
}

// Afterwards the frames are as the variant has left them, or emptier.
void pop(Run& run, const LazyFrames& frames) noexcept {
  while (run.top != frames.top) {
    run.pop();
  }
  for_each_frame(frames, [&run](Word level, const DescribedFrame& frame) {
    if (const Activation* const activation = run.at_level(level)) {
      for (const Variable& each : frame.variables()) {
        activation->exchange(each.index, {});
      }
    }
  });
}

// A call of a function or a bound method, with the interface of `SpecialCall`.
class PlainCall {
 public:
  PlainCall(Run& run, Step& step, PyObject** top) noexcept : run_(run), step_(step), top_(top) {}

  [[gnu::always_inline]] bool bind(Binding& binding) noexcept {
    const std::optional<Call> call = Call::plain(step_, top_);
    return call && binding.bind<Binding::Need::variant>(run_, step_.callee, *call);
  }
  static PyObject* finish(PyObject* result) noexcept { return result; }

 private:
  Run& run_;
  Step& step_;
  PyObject** top_;
};

// Null unless the function has code that can be entered with no word to the Python side.
template <class Kind>
[[gnu::always_inline]] inline Variant* variant_for(Run& run, Kind& call,
                                                   Binding& binding) noexcept {
  if (run.calls_left <= 0 || *run.breaker != 0 || run.out_of_memory ||
      reinterpret_cast<Word>(__builtin_frame_address(0)) < run.stack_limit || !call.bind(binding)) {
    return nullptr;
  }
  Variant& variant = *binding.script->variant;
  const bool fits = variant.function == binding.function || variant.function == nullptr;
  return fits && variant.count_entry() ? &variant : nullptr;
}

// As the generic form makes it, on the caller's own stack.
[[gnu::noinline]] PyObject* call_with_frames(Run& run, Step& step, PyObject* const* operands,
                                             const LazyFrames& frames, bool is_loss) noexcept {
  PyErr_Clear();  // The generic form will run out of memory too.
  push_lazy_frames(run, is_loss);
  run.top = frames.pushed;
  run.base = frames.base;
  run.top->clear_stack(step.depth - step.pops);
  PyObject** const first = run.top->stack() + step.depth - step.pops;
  std::transform(operands, operands + step.pops, first,
                 [](PyObject* each) { return Ref::borrow(each).release(); });
  const bool has_returned = perform_call(run, step, first + step.pops) == kNext;
  if (has_returned && step.pushes == 0) {
    return Ref::borrow(Py_None).release();
  }
  return has_returned ? std::exchange(*first, nullptr) : nullptr;
}

template <class Kind>
[[gnu::always_inline]] inline PyObject* call(Run& run, Step& step, PyObject** operands,
                                             const LazyFrames& frames) noexcept {
  Binding binding;
  Kind kind(run, step, operands + step.pops);
  const Variant* const variant = variant_for(run, kind, binding);
  if (variant == nullptr) [[unlikely]] {
    if constexpr (std::is_same_v<Kind, PlainCall>) {
      if (PyObject* const result = call_operator(run, step, operands + step.pops)) {
        return result;
      }
    }
    const bool awaits_code = binding.script != nullptr && binding.script->variant == nullptr &&
                             is_runnable(*run.kernel, *binding.script);
    binding.release(run);
    return call_with_frames(run, step, operands, frames, !awaits_code);
  }
  run.function = binding.function;
  PyObject* result = variant->code(&run, variant->table.data(), binding.parameters);
  if (result == nullptr) [[unlikely]] {
    push_lazy_frames(run, false);
    return kind.finish(finish_after_exit(run));
  }
  result = kind.finish(result);
  binding.release(run);
  if (run.has_finalisers != 0) [[unlikely]] {
    push_lazy_frames(run, true);
  }
  return run.end_variant(0, result);
}

// Whether the call has to go on with these very frames.
bool are_in_use(const Run& run, const LazyFrames& frames) noexcept {
  bool is_new = true;
  for (const Activation* each = frames.pushed; each != nullptr && each->level >= frames.base;
       each = each->caller) {
    is_new = is_new && each != frames.top;
    if (each->frame.is_exposed() &&
        ((is_new && each->frame.is_in_use()) || each->is_disturbed(run.thread))) {
      return true;
    }
  }
  return run.has_new_tracer();
}

[[gnu::noinline]] PyObject* end_slowly(Run& run, Step& step, const LazyFrames& frames,
                                       PyObject* result) noexcept {
  run.top = frames.pushed != nullptr ? frames.pushed : frames.top;
  run.lazy_frames = frames.pushed != nullptr ? nullptr : frames.outer;
  step.lazy_gain -= frames.is_loss ? 2 : 0;
  // It takes this long to lose what another compile costs.
  constexpr Word kMostLost = 4'000'000;
  if (result == nullptr || are_in_use(run, frames) || step.lazy_gain < -kMostLost) {
    run.outcome = result == nullptr ? kRaised : kReturned;
    run.returned = Ref::steal(result);
    return nullptr;
  }
  pop(run, frames);
  return result;
}

// Borrows the operands. Gives the result, or null if the caller has to exit.
template <class Kind>
PyObject* call_with_lazy_frames(Run* run, Step* step, PyObject** operands, const Word* description,
                                const Word* words) noexcept {
  const Word count = *description + (run->lazy_frames != nullptr ? run->lazy_frames->count : 0);
  LazyFrames frames{run->lazy_frames, description, words, run->top, run->base, count};
  run->lazy_frames = &frames;
  run->top = nullptr;
  run->base = 0;
  run->calls_left = cpython::recursion_left(run->thread) - kRecursionMargin - count;
  PyObject* const result = call<Kind>(*run, *step, operands, frames);
  run->base = frames.base;
  if (result == nullptr || frames.pushed != nullptr) {
    return end_slowly(*run, *step, frames, result);
  }
  ++step->lazy_gain;
  run->lazy_frames = frames.outer;
  run->top = frames.top;
  return result;
}

const Routines kRoutines{
    symbol("call_with_lazy_frames", call_with_lazy_frames<PlainCall>),
    symbol("special_with_lazy_frames", call_with_lazy_frames<SpecialCall>),
};

}  // namespace

void push_lazy_frames(Run& run, bool is_loss) noexcept {
  if (run.lazy_frames == nullptr) {
    return;
  }
  LazyFrames* next = nullptr;  // The list is turned round, since the outermost go first.
  for (LazyFrames* each = std::exchange(run.lazy_frames, nullptr); each != nullptr;) {
    next = std::exchange(each, std::exchange(each->outer, next));
  }
  const cpython::NoCollection no_collection;
  for (; next != nullptr; next = next->outer) {
    run.top = next->top;
    push(run, *next);
    next->is_loss = is_loss;
    next->pushed = std::exchange(run.top, nullptr);
  }
}

}  // namespace pyhook::native
