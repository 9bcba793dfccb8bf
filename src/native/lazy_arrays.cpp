#include "native/lazy_arrays.h"

#include "native/objects.h"
#include "native/tiles.h"
#include "native/workers.h"

namespace pyhook::native {

// The results of one fused operation, and all that it needs.
struct LazyArrays {
  LazyArrays(const Plan& own, const Word* words) noexcept : plan(own), space(own, words) {}

  void fill() const noexcept {
    // Another loop has already looked for the errors.
    static_cast<void>(run_tiles(plan, space, numbers.data(), thread_limit()));
  }

  // Copies the inputs that lie in this memory. False if working it all out costs little more.
  bool save_inputs(const Extent& written) noexcept {
    constexpr Word kShare = 8;
    for (Word each = 0; each < plan.inputs; ++each) {
      const Word size = plan.operands[each].size;
      const Extent read(space, each, size);
      if (!read.overlaps(written) || (saved >> static_cast<unsigned>(each) & 1U) != 0) {
        continue;
      }
      if (read.bytes * kShare > space.count * size) {
        return false;
      }
      char* const block = copies.emplace_back(read.bytes).data();
      gather(space, each, size, block);
      redirect(space, each, size, block);
      saved |= std::uint64_t{1} << static_cast<unsigned>(each);
    }
    return true;
  }

  [[nodiscard]] std::span<const Ref> results() const noexcept {
    return std::span(owners).subspan(plan.inputs);
  }

  const Plan& plan;
  Space space;
  std::vector<Word> numbers;
  std::vector<Ref> owners;  // of the inputs, and then of the results
  std::vector<std::vector<char>> copies;
  std::uint64_t saved = 0;   // a bit for each input that is among the copies
  bool is_replaced = false;  // Its variables have new values, but an exit may yet go back.
};

namespace {

// Whether nothing can tell that it lives a little longer, and only arrays can reach its data.
bool is_plain(PyObject* object) noexcept {
  for (; object != nullptr; object = reinterpret_cast<NumPyArray*>(object)->base) {
    if (Py_TYPE(object) != numpy_entry<PyTypeObject*>(kArrayType) ||
        reinterpret_cast<NumPyArray*>(object)->weak_references != nullptr) {
      return false;
    }
  }
  return true;
}

void defer_fused(Run* run, const Plan* plan, const Word* words, const Word* numbers, Word count,
                 PyObject* const* objects) noexcept {
  const std::span owners(objects, plan->inputs + plan->outputs);
  auto lazy = std::make_shared<LazyArrays>(*plan, words);
  if (lazy->space.count == 0) {
    return;
  }
  lazy->numbers.assign(numbers, numbers + count);
  for (const auto& each : run->lazy_arrays) {
    each->is_replaced = each->is_replaced || &each->plan == plan;
  }
  if (!std::ranges::all_of(owners, is_plain)) {
    lazy->fill();
    return;
  }
  lazy->owners.resize(owners.size());
  std::ranges::transform(owners, lazy->owners.begin(), Ref::borrow);
  run->lazy_arrays.push_back(std::move(lazy));
}

// Null stands for any memory.
void before_store(Run* run, PyObject* array) noexcept {
  if (!run->lazy_arrays.empty()) {
    protect_lazy_arrays(
        *run, array != nullptr ? Extent(*reinterpret_cast<NumPyArray*>(array)) : Extent());
  }
}

void before_python(Run* run) noexcept { fill_lazy_arrays(*run); }

const Routines kRoutines{
    symbol("defer_fused", defer_fused),
    symbol("before_store", before_store),
    symbol("before_python", before_python),
};

}  // namespace

void fill_lazy_arrays(Run& run) noexcept {
  for (const auto& each : run.lazy_arrays) {
    each->fill();
  }
  run.lazy_arrays.clear();
}

void protect_lazy_arrays(Run& run, const Extent& written) noexcept {
  std::erase_if(run.lazy_arrays, [&](const auto& each) {
    // No exit goes back past a store, so nothing will see one that has been replaced.
    if (each->is_replaced || each->save_inputs(written)) {
      return false;
    }
    each->fill();
    return true;
  });
}

void drop_lazy_arrays(Run& run, std::span<PyObject* const> in_use) noexcept {
  std::erase_if(run.lazy_arrays, [=](const auto& each) {
    return std::ranges::none_of(each->results(), [=](const Ref& result) {
      return std::ranges::count(in_use, result.get());
    });
  });
}

}  // namespace pyhook::native
