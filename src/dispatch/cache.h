// The entries of one code object and one owner. Both ways in serve their calls here.
//
// All but a hit is left to the site, a Python object with these methods:
//   miss(function, arguments, handler), which gives a MissAnswer
//   target_declined(entry, fallback), trial_ended(entry, won, compiled ns, interpreted ns),
//   wait_ended(), entry_died(entry), debugger_seen()
#pragma once

#include <cstdint>

#include "cpython/debugger.h"
#include "cpython/stack.h"
#include "dispatch/entry.h"
#include "dispatch/thread_mode.h"
#include "guards/chain_set.h"
#include "guards/reference.h"

namespace pyhook {

// Runs the call at hand as if pyhook were not there.
class Interpreter {
 public:
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  virtual PyObject* run() noexcept = 0;
  // What `enable` set on this thread, if the call came that way.
  [[nodiscard]] virtual PyObject* handler() const noexcept { return Py_None; }

 protected:
  Interpreter() = default;
  ~Interpreter() = default;
};

// False near the end of the stack and at exit, where the site's own code could raise an error that
// the program must not see.
bool can_ask_site() noexcept;

struct Counters {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t fallbacks = 0;
  // The fallbacks that the site is not told of one by one, besides those of entries.
  std::uint64_t debugged = 0;
  std::uint64_t too_deep = 0;
  std::uint64_t unasked = 0;
};

class Cache final : public Traced {
 public:
  Cache(PyObject* site, Layout layout, bool strict) noexcept
      : strict_(strict), chains_(std::move(layout)), site_(Ref::borrow(site)) {}
  ~Cache() override { chains_.clear(); }

  // `count` is as vectorcall takes it. The caller holds this cache.
  template <bool kHookActive, std::derived_from<Interpreter> Original>
  [[gnu::always_inline]] PyObject* serve(PyThreadState* thread, const Call& call, std::size_t count,
                                         Original& original) noexcept {
    if (cpython::may_be_debugged(thread) && debugger_is_on()) [[unlikely]] {
      return original.run();
    }
    Gc<Tree> tree = chains_.tree();
    const Found found = tree ? find<kHookActive>(*tree, call) : Found{.error = true};
    if (found.chain == nullptr) [[unlikely]] {
      tree = {};
      return found.error ? nullptr : miss(call, count, original);
    }
    auto& entry = static_cast<Entry&>(*found.chain);
    if (entry.hits_ < entry.direct_until_) [[likely]] {
      ++counters_.hits;
      ++entry.hits_;
      PyObject* const result = run_target<kHookActive>(entry, call, count);
      return result != nullptr ? result : target_raised(entry, true, original);
    }
    if (entry.target_) {
      return try_out(thread, entry, call, count, original);
    }
    count_fallback(entry);
    return entry.patience_ == 0 ? original.run() : run_waiting(entry, original);
  }

  // False if an exception is set.
  [[nodiscard]] bool add(const Gc<Entry>& entry);
  // Drops an entry whose guarded object has died, and tells the site.
  void drop_entry(Entry& entry) noexcept;
  // Drops an entry at the site's own wish.
  void remove(Entry& entry) noexcept;
  void reset() noexcept;
  // For a call that the site itself ran in the interpreter.
  void count_fallback() noexcept { ++counters_.fallbacks; }
  // Releases the site and the entries once the owner has gone, without waiting for the collector.
  void retire() noexcept;

  [[nodiscard]] Gc<Tree> tree() noexcept { return chains_.tree(); }
  [[nodiscard]] const Layout& layout() const noexcept { return chains_.layout(); }
  [[nodiscard]] const Counters& counters() const noexcept { return counters_; }
  [[nodiscard]] PyObject* site() const noexcept { return site_.get(); }

  void traverse(Visitor& visit) const noexcept override;
  void break_cycles() noexcept override { retire(); }

 private:
  template <bool kHookActive>
  [[nodiscard, gnu::always_inline]] Found find(const Tree& tree, const Call& call) const noexcept {
    const HookStateScope<kHookActive> scope(HookState::paused);
    return strict_ ? reference::find_strictly(tree, layout(), call) : tree.find(call);
  }

  template <bool kHookActive>
  static PyObject* run_target(Entry& entry, const Call& call, std::size_t count) noexcept {
    const HookStateScope<kHookActive> scope(kHookActive ? state_for_target() : HookState::normal,
                                            call.function->func_code);
    return entry.run(call, count);
  }

  bool debugger_is_on() noexcept;
  PyObject* miss(const Call& call, std::size_t count, Interpreter& original) noexcept;
  PyObject* run_entry(Entry& entry, const Call& call, std::size_t count, bool is_hit,
                      Interpreter& original) noexcept;
  PyObject* target_raised(Entry& entry, bool is_hit, Interpreter& original) noexcept;
  void count_fallback(Entry& entry) noexcept {
    ++counters_.fallbacks;
    ++entry.fallbacks_;
  }
  PyObject* run_waiting(Entry& entry, Interpreter& original) noexcept;
  PyObject* try_out(PyThreadState* thread, Entry& entry, const Call& call, std::size_t count,
                    Interpreter& original) noexcept;
  PyObject* run_timed(Entry& entry, Trial::Calls& calls, const Call& call, std::size_t count,
                      Interpreter& original) noexcept;
  // Gives the result, or null if the site raised.
  PyObject* announce(Entry& entry, std::optional<Trial::News> news, Ref result) noexcept;
  template <class... Arguments>
  Ref ask_site(const char* method, const char* format, Arguments... arguments) noexcept;

  bool strict_;
  Counters counters_;
  Py_ssize_t misses_to_pass_ = 0;
  ChainSet chains_;
  Ref site_;  // null once retired
};

}  // namespace pyhook
