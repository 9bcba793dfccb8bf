#include <Python.h>
// Python.h goes first.
#include <link.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "cpython/parking.h"

namespace pyhook::cpython {
namespace {

struct Range {
  std::uintptr_t start;
  std::uintptr_t size;
};

// A thread in one of these may hold a lock that `exit` needs.
constexpr std::array<std::string_view, 7> kLockingLibraries{
    "/libc.so", "/libc-", "/ld-", "/libpthread", "alloc", "san.so", "vdso"};

pid_t thread_to_park = 0;
std::span<const Range> locking_code;
std::atomic<bool> is_parked = false;
std::atomic<bool> is_awaited = false;  // A signal has been sent, and not yet handled.
std::atomic<std::uintptr_t> last_place = 0;

int note_if_locking(dl_phdr_info* library, std::size_t /*size*/, void* ranges) noexcept {
  const std::string_view path = library->dlpi_name;
  if (std::ranges::any_of(kLockingLibraries,
                          [&](auto part) { return path.find(part) != std::string_view::npos; })) {
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      static_cast<std::vector<Range>*>(ranges)->push_back(
          {.start = library->dlpi_addr + segment.p_vaddr, .size = segment.p_memsz});
    }
  }
  return 0;
}

// Zero on a processor whose registers are not known here.
std::uintptr_t next_instruction([[maybe_unused]] const ucontext_t& context) noexcept {
#ifdef __x86_64__
  return static_cast<std::uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
  return context.uc_mcontext.pc;
#else
  return 0;
#endif
}

void on_signal(int /*number*/, siginfo_t* /*info*/, void* context) noexcept {
  const std::uintptr_t place = next_instruction(*static_cast<ucontext_t*>(context));
  if (place == 0 || std::ranges::any_of(locking_code, [&](Range range) {
        return place - range.start < range.size;
      })) {
    last_place = place;
    is_awaited = false;
    return;
  }
  is_parked = true;
  for (;;) {
    pause();
  }
}

void park() noexcept {
  // A thread that is found at one place in those libraries again and again is asleep there.
  constexpr int kSamePlace = 20;
  constexpr int kPauses = 2000;
  constexpr useconds_t kPause = 500;
  // The thread may still read these while static objects are destroyed.
  static auto* const ranges = new std::vector<Range>;
  dl_iterate_phdr(note_if_locking, ranges);
  locking_code = *ranges;
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGRTMAX, &action, nullptr);
  std::uintptr_t place = 0;
  for (int pauses = 0, repeats = 0; pauses < kPauses && !is_parked; ++pauses) {
    // Signals that pile up while the thread waits for a core would all find it at one place.
    const bool has_answered = !is_awaited.exchange(true);
    if (has_answered) {
      repeats = std::exchange(place, last_place) == last_place ? repeats + 1 : 0;
    }
    const int number = has_answered ? SIGRTMAX : 0;  // Zero only asks whether it still runs.
    if (repeats == kSamePlace || syscall(SYS_tgkill, getpid(), thread_to_park, number) != 0) {
      return;
    }
    usleep(kPause);
  }
}

}  // namespace

void park_at_exit(pid_t thread) noexcept {
  thread_to_park = thread;
  Py_AtExit(park);
}

}  // namespace pyhook::cpython
