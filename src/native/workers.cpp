#include "native/workers.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

// Boost asks for these where exceptions are off. The pool throws only if memory runs out.
namespace boost {
void throw_exception(const std::exception& error) { Py_FatalError(error.what()); }
void throw_exception(const std::exception& error, const source_location& /*where*/) {
  Py_FatalError(error.what());
}
}  // namespace boost

namespace pyhook::native {
namespace {

// Its idle threads soon sleep, and so leave the cores to the BLAS and to other processes.
struct Pool {
  // The pool would end the process if it could not start a thread, so it is lent these.
  Word grow(Word wanted) noexcept {
    if (std::ssize(threads) >= wanted) {
      return wanted;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // Signals are for the program's own threads.
    const auto serve = [](void* self) -> void* {
      static_cast<Pool*>(self)->queue.attach();
      return nullptr;
    };
    for (pthread_t thread{};
         std::ssize(threads) < wanted && pthread_create(&thread, nullptr, serve, this) == 0;) {
      threads.push_back(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return std::ssize(threads);
  }

  boost::asio::thread_pool queue{0};
  std::vector<pthread_t> threads;
};

std::mutex in_use;
Pool* pool = nullptr;  // It is not destroyed at exit, when its threads still wait on it.

// Both processes then start afresh, and CPython finds no thread of ours to warn about.
void before_fork() noexcept {
  in_use.lock();
  if (const std::unique_ptr<Pool> ending{std::exchange(pool, nullptr)}) {
    ending->queue.stop();
    for (const pthread_t thread : ending->threads) {
      pthread_join(thread, nullptr);
    }
  }
}

bool is_forked = false;

void after_fork() noexcept { in_use.unlock(); }

void in_child() noexcept {
  is_forked = true;
  after_fork();
}

const bool kSurvivesFork = pthread_atfork(before_fork, after_fork, in_child) == 0;

std::atomic<std::uint64_t> jobs_posted;

// To fall asleep and be woken takes about as long. Any other thread that is ready gets the core.
template <class Condition>
void wait_briefly(Condition is_over) noexcept {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::microseconds(150);
  while (!is_over() && Clock::now() < end) {
    sched_yield();
  }
}

// A thread that wakes late finds no piece left, so the caller never waits for one to start.
struct Job {
  void take_pieces() noexcept {
    for (Word piece = next++; piece < pieces; piece = next++) {
      bits |= (*work)(piece);
      if (++done == pieces) {
        done.notify_one();
      }
    }
  }

  const std::function<unsigned(Word)>* work = nullptr;
  Word pieces = 0;
  std::fenv_t environment{};
  std::atomic<Word> next;
  std::atomic<int> done;
  std::atomic<unsigned> bits;
};

}  // namespace

Word thread_limit() noexcept {
  constexpr Word kMost = 64;
  for (const char* const name : {"PYHOOK_THREADS", "OMP_NUM_THREADS"}) {
    const char* const text = std::getenv(name);
    if (const Word count = text != nullptr ? std::strtol(text, nullptr, 10) : 0; count > 0) {
      return std::min(count, kMost);
    }
  }
  if (is_forked) {
    return 1;  // Its siblings are likely to have the other cores.
  }
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return is_known ? std::min<Word>(CPU_COUNT(&allowed), kMost) : 1;
}

unsigned run_pieces(Word pieces, Word threads, const std::function<unsigned(Word)>& work) noexcept {
  const auto job = std::make_shared<Job>();
  job->work = &work;
  job->pieces = pieces;
  if (threads > 1 && kSurvivesFork) {
    std::fegetenv(&job->environment);
    const std::lock_guard lock(in_use);
    pool = pool != nullptr ? pool : new Pool;
    const std::uint64_t number = jobs_posted + 1;
    for (Word count = pool->grow(std::min(threads, pieces) - 1); count > 0; --count) {
      boost::asio::post(pool->queue, [job, number] {
        std::fesetenv(&job->environment);
        job->take_pieces();
        wait_briefly([number] { return jobs_posted > number; });
      });
    }
    jobs_posted = number;
  }
  job->take_pieces();
  if (job->done != pieces) {
    wait_briefly([&] { return job->done == pieces; });
  }
  for (int done = job->done; done != pieces; done = job->done) {
    job->done.wait(done);
  }
  return job->bits;
}

}  // namespace pyhook::native
