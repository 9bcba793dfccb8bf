// Decides when a stretch lets go of the GIL, and when it has to take it again.
//
// It lets go when another thread asks. While several threads do so, it lets go at its first poll,
// unless that has lately cost more than it gave. CPython's flag means nothing without the GIL, so a
// thread of ours then sets one of the stretch's own.
#include "native/stretches.h"

#include <pthread.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "cpython/gil.h"
#include "native/lazy_arrays.h"
#include "native/objects.h"

namespace pyhook::native {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kTick = 10ms;
constexpr auto kShort = 20us;    // A shorter stretch does not repay its exit.
constexpr auto kLately = 100ms;  // for `has_company`
constexpr int kThrift = 4;  // After a loss, stretches keep the GIL for this many times as long.

// At which poll a stretch is to exit. Its outermost loop is the best place to enter again.
enum Due : std::uint8_t { kNotYet, kAtOutermost, kAtAny };

// The stretches that are without the GIL, and the thread that tells them the time while there are
// any.
class Watch {
 public:
  // It is never destroyed, since a daemon thread may outlive all else.
  static Watch& only() noexcept {
    static Watch* watch = [] {
      pthread_atfork([] { only().rest(); }, nullptr, [] { new (&only()) Watch; });
      return new Watch;
    }();
    return *watch;
  }

  bool add(Stretch& stretch) noexcept {
    const std::scoped_lock lock(mutex_);
    is_ticking_ = is_ticking_ || start();
    if (is_ticking_) {
      running_.push_back(&stretch);
    }
    return is_ticking_;
  }

  void remove(Stretch& stretch) noexcept {
    const std::scoped_lock lock(mutex_);
    std::erase(running_, &stretch);
  }

  // False if none uses it.
  bool hurry_users_of(const void* data) noexcept {
    const auto owns = [data](const Ref& each) {
      return PyObject_TypeCheck(each.get(), numpy_entry<PyTypeObject*>(kArrayType)) != 0 &&
             reinterpret_cast<NumPyArray*>(each.get())->data == data;
    };
    const std::scoped_lock lock(mutex_);
    bool is_used = false;
    for (Stretch* const stretch : running_) {
      if (std::ranges::any_of(stretch->run->temporaries, owns)) {
        stretch->alarm = kAtAny;
        is_used = true;
      }
    }
    return is_used;
  }

 private:
  bool start() noexcept {
    if (is_joinable_) {
      pthread_join(thread_, nullptr);
    }
    const auto main = [](void* self) -> void* {
      do {
        std::this_thread::sleep_for(kTick);
      } while (static_cast<Watch*>(self)->tick());
      return nullptr;
    };
    sigset_t all;
    sigset_t earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);  // Signals belong to the program's threads.
    is_joinable_ = pthread_create(&thread_, nullptr, main, this) == 0;
    pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
    return is_joinable_;
  }

  bool tick() noexcept {
    const std::scoped_lock lock(mutex_);
    for (Stretch* const stretch : running_) {
      if (++stretch->ticks > 1 && stretch->alarm != kAtAny) {
        stretch->alarm = stretch->alarm == kNotYet ? kAtOutermost : kAtAny;
      }
    }
    is_ticking_ = !running_.empty();
    return is_ticking_;
  }

  // CPython warns of a fork beside any other thread.
  void rest() noexcept {
    for (;; std::this_thread::sleep_for(kTick / 10)) {
      const std::scoped_lock lock(mutex_);
      if (!is_ticking_ && std::exchange(is_joinable_, false)) {
        pthread_join(thread_, nullptr);
      }
      if (!is_ticking_ || !running_.empty()) {
        return;
      }
    }
  }

  std::mutex mutex_;
  std::vector<Stretch*> running_;
  pthread_t thread_{};
  bool is_ticking_ = false;
  bool is_joinable_ = false;
};

// The GIL guards these.
struct History {
  std::uint64_t last_thread = 0;  // that has let go
  Clock::time_point last_time;
  Clock::time_point others_time;  // when any other thread last did
  Clock::time_point quiet_until;
  std::array<Word, 251> rests{};  // by a hash of the poll's address
};
constinit History history;

// Whether to let go though no thread has asked.
bool is_worth_offering(const Run& run, Word& rest) noexcept {
  if (rest > 0) {
    --rest;
    return false;
  }
  const Clock::time_point now = Clock::now();
  const bool was_last = history.last_thread == run.thread->id;
  has_company = now - (was_last ? history.others_time : history.last_time) < kLately;
  return has_company && now >= history.quiet_until;
}

bool let_go(Run& run, const Borrowed& borrowed, Word* rest) noexcept {
  static thread_local Stretch stretch;
  stretch = {.alarm = kNotYet,
             .warnings_may_raise = shared.numpy != nullptr && warnings_may_raise(),
             .ticks = 0,
             .run = &run,
             .rest = rest,
             .start = Clock::now(),
             .counts = {}};
  if (!pin(run, borrowed)) {
    return false;
  }
  if (!Watch::only().add(stretch)) {
    run.alarm = &kAlwaysSet;  // Only an exit lets go of the pins.
    return false;
  }
  if (std::exchange(history.last_thread, run.thread->id) != run.thread->id) {
    history.others_time = history.last_time;
  }
  history.last_time = stretch.start;
  has_company = stretch.start - history.others_time < kLately;
  fill_lazy_arrays(run);  // Other threads may change their inputs.
  run.stretch = &stretch;
  run.alarm = &stretch.alarm;
  PyEval_SaveThread();
  return true;
}

// For a poll that has fired. False if it has to exit.
bool go_on(Run* run, Word is_outermost, Word objects, Word read, Word written,
           void* const* words) noexcept {
  if (run->stretch != nullptr) {
    return is_outermost == 0 && run->stretch->alarm != kAtAny;
  }
  const auto* const addresses = reinterpret_cast<char* const*>(words + objects);
  const Borrowed borrowed{.objects = {reinterpret_cast<PyObject* const*>(words), size_t(objects)},
                          .read = {addresses, size_t(read)},
                          .written = {addresses + read, size_t(written)}};
  if (run->alarm != &kAlwaysSet || *run->breaker != 0) {
    if (!cpython::is_gil_wanted(run->thread)) {
      return false;
    }
    history.rests = {};  // A place that was short once may be long now.
    return let_go(*run, borrowed, nullptr);
  }
  const auto place = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  Word& rest = history.rests[place % history.rests.size()];
  run->alarm = run->breaker;
  if (is_worth_offering(*run, rest) && !let_go(*run, borrowed, &rest)) {
    constexpr Word kAfterRefusal = 16;
    rest = kAfterRefusal;
    return run->alarm != &kAlwaysSet;
  }
  return true;
}

void count_later(Run* run, PyObject* object, Word change) noexcept {
  auto& counts = run->stretch->counts;
  const auto found = std::ranges::find(counts, object, &std::pair<PyObject*, Word>::first);
  if (found != counts.end()) {
    found->second += change;
  } else if (object != nullptr) {
    counts.emplace_back(object, change);
  }
}

// At every exit of a function that has a stretch.
void retake_gil(Run* run) noexcept {
  Stretch* const stretch = std::exchange(run->stretch, nullptr);
  if (stretch == nullptr) {
    return;
  }
  Watch::only().remove(*stretch);
  const Clock::time_point end = Clock::now();
  PyEval_RestoreThread(run->thread);
  for (auto [object, change] : stretch->counts) {
    for (; change > 0; --change) {
      static_cast<void>(Ref::borrow(object).release());
    }
    for (; change < 0; ++change) {
      const Ref dropped = Ref::steal(object);  // Its pin keeps it alive.
    }
  }
  const Clock::time_point now = Clock::now();
  const Clock::duration gain = end - stretch->start;
  if (stretch->rest != nullptr && gain < kShort) {
    constexpr Word kAfterShort = 2000;
    *stretch->rest = kAfterShort;
  }
  if (stretch->rest != nullptr && now - end > gain) {
    history.quiet_until = now + kThrift * std::min<Clock::duration>(now - end - gain, kTick);
  }
  run->first_alarm = has_company ? &kAlwaysSet : cpython::eval_breaker(run->thread);
  run->breaker = &kAlwaysSet;  // The driver then yields, and enters again at once.
}

const Routines kRoutines{symbol("go_on", go_on), symbol("count_later", count_later),
                         symbol("retake_gil", retake_gil)};

}  // namespace

void stop_users_of(const void* data) noexcept {
  while (Watch::only().hurry_users_of(data)) {
    std::this_thread::sleep_for(kShort);
  }
}

}  // namespace pyhook::native
