// Running sums, products and extremes along one axis of a dense array.
#include <cmath>
#include <cstring>

#include "native/contention.h"
#include "native/float_errors.h"

namespace pyhook::native {
namespace {

// pyhook/backends/native/library/numpy/accumulations.py has these two.
enum Operation : std::uint8_t { kAdd, kMultiply, kLeast, kMost };
enum Element : std::uint8_t { kDouble, kFloat, kSigned, kUnsigned };

// The source may be the target.
struct Job {
  const void* source;
  void* target;
  Word before;  // the product of the sizes of the axes before this one
  Word size;
  Word after;
};

// Several rows at once hide the latency of each one's chain.
template <Word kRows, class T, class Step>
void along_rows(const T* source, T* target, Word size, Step& step) noexcept {
  std::array<T, kRows> totals;  // NOLINT(*-member-init)
  for (Word row = 0; row < kRows; ++row) {
    target[row * size] = totals[row] = source[row * size];
  }
  for (Word index = 1; index < size; ++index) {
#pragma GCC unroll 4
    for (Word row = 0; row < kRows; ++row) {
      target[row * size + index] = totals[row] = step(totals[row], source[row * size + index]);
    }
  }
}

template <class T, class Step>
void walk(const Job& job, Step step) noexcept {
  constexpr Word kAtOnce = 4;
  const Word block = job.size * job.after;
  for (Word done = 0; done < job.before;) {
    const T* const source = static_cast<const T*>(job.source) + done * block;
    T* const target = static_cast<T*>(job.target) + done * block;
    if (job.after == 1 && done + kAtOnce <= job.before) {
      along_rows<kAtOnce>(source, target, block, step);
      done += kAtOnce;
      continue;
    }
    if (job.after == 1) {
      along_rows<1>(source, target, block, step);
    } else {
      std::memmove(target, source, job.after * sizeof(T));
      for (Word index = job.after; index < block; ++index) {
        target[index] = step(target[index - job.after], source[index]);
      }
    }
    ++done;
  }
}

// False if a NaN or the sign of a zero would decide, which is left to NumPy.
template <class T>
bool run(const Job& job, Word operation) noexcept {
  bool is_sure = true;
  const auto checked = [&](T total, T term, T result) {
    if constexpr (std::is_floating_point_v<T>) {
      if (!std::islessgreater(total, term)) [[unlikely]] {
        is_sure = is_sure && total == term && std::signbit(total) == std::signbit(term);
      }
    }
    return result;
  };
  if (operation == kLeast) {
    walk<T>(job, [&](T total, T term) { return checked(total, term, std::min(total, term)); });
  } else if (operation == kMost) {
    walk<T>(job, [&](T total, T term) { return checked(total, term, std::max(total, term)); });
  } else if constexpr (std::is_same_v<T, Word>) {
    return run<std::uint64_t>(job, operation);  // It has to wrap.
  } else if (operation == kAdd) {
    walk<T>(job, std::plus<T>());
  } else {
    walk<T>(job, std::multiplies<T>());
  }
  return is_sure;
}

// Zero if NumPy has to do it, and negative if it has to make way for other threads.
Word accumulate(Run* caller, GilUse use, Word operation, Word element, const void* source,
                void* target, Word before, Word size, Word after, PyObject* errstate) noexcept {
  constexpr Word kLong = 30'000;  // elements
  const Job job{source, target, before, size, after};
  bool is_sure = false;
  int raised = 0;
  const bool has_run = run_operation(*caller, use, before * size * after >= kLong, [&] {
    clear_raised_errors();
    is_sure = element == kDouble   ? run<double>(job, operation)
              : element == kFloat  ? run<float>(job, operation)
              : element == kSigned ? run<Word>(job, operation)
                                   : run<std::uint64_t>(job, operation);
    raised = raised_errors();
  });
  return has_run ? static_cast<Word>(is_sure && reported_errors(errstate, raised) == 0) : -1;
}

const Routines kRoutines{symbol("accumulate", accumulate)};

}  // namespace
}  // namespace pyhook::native
