#include <boost/test/unit_test.hpp>

#include "dispatch/trial.h"

namespace pyhook::testing {
namespace {

constexpr Nanoseconds kMicrosecond = 1000;

struct Costs {
  Nanoseconds compiled;
  Nanoseconds interpreted;
};

// Calls a trial as a cache does, with made-up times.
struct Run {
  Trial trial{500 * kMicrosecond};
  Nanoseconds now = 0;
  int direct = 0;

  // Gives how many of the calls were interpreted.
  int call(int times, Costs costs, CallSize size = 0) {
    int interpreted = 0;
    for (int index = 0; index < times; ++index) {
      interpreted += interprets(costs, size) ? 1 : 0;
    }
    return interpreted;
  }

  bool interprets(Costs costs, CallSize size) {
    using Way = Trial::Way;
    if (direct > 0) {
      --direct;
      now += costs.compiled;
      return false;
    }
    Trial::Calls& calls = *trial.find(size);
    const bool is_sample = trial.is_resting();
    direct = trial.rests_after_call(now) ? Trial::kStride - 1 : 0;
    const Way way = is_sample ? Way::compiled : calls.way;
    const bool interpreted = way == Way::interpreted || way == Way::timed_interpreted;
    const Nanoseconds time = interpreted ? costs.interpreted : costs.compiled;
    now += time;
    if (way == Way::compiled) {
      trial.note_hit(calls, is_sample ? Trial::kStride : 1);
    } else {
      trial.note(calls, way, time, now);
    }
    return interpreted;
  }

  [[nodiscard]] Nanoseconds saved() const { return trial.saved().value_or(-1); }
};

constexpr Costs kWins{.compiled = 100, .interpreted = 1000};
constexpr Costs kLoses{.compiled = 3000, .interpreted = 1000};
constexpr Costs kLong{.compiled = 10 * kMillisecond, .interpreted = 1000 * kMillisecond};

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_clear_win_is_timed_once_and_its_gain_is_counted, Run) {
  BOOST_TEST(call(1'000'000, kWins) == 3);
  BOOST_TEST(saved() > 899 * kMillisecond);
  BOOST_TEST(saved() < 901 * kMillisecond);
}

BOOST_FIXTURE_TEST_CASE(long_calls_are_never_interpreted_and_claim_no_gain, Run) {
  BOOST_TEST(call(5000, kLong) == 0);
  BOOST_TEST(!trial.saved().has_value());
}

BOOST_FIXTURE_TEST_CASE(short_calls_say_nothing_of_long_ones_with_the_same_arguments, Run) {
  for (int round = 0; round < 100; ++round) {
    BOOST_TEST(call(1, kLong) == 0);
    BOOST_TEST(call(20, kWins) == 0);
  }
}

BOOST_FIXTURE_TEST_CASE(a_long_call_is_interpreted_if_its_recording_was_as_fast, Run) {
  const Costs slower{.compiled = 200 * kMillisecond, .interpreted = 100 * kMillisecond};
  trial.find(1)->recorded = 150 * kMillisecond;
  trial.find(2)->recorded = 900 * kMillisecond;
  BOOST_TEST(call(100, slower, 1) == 92);
  BOOST_TEST(call(100, slower, 2) == 0);
}

BOOST_FIXTURE_TEST_CASE(a_size_that_lost_leaves_the_others_compiled, Run) {
  BOOST_TEST(call(100'000, kLoses, 1) > 99'900);
  BOOST_TEST(call(100, kLong, 2) == 0);
}

BOOST_FIXTURE_TEST_CASE(a_verdict_follows_the_times_both_ways, Run) {
  call(100'000, kWins);
  BOOST_TEST(call(100'000, kLoses) > 60'000);
  call(100'000, kWins);
  BOOST_TEST(!trial.has_lost());
}

BOOST_FIXTURE_TEST_CASE(a_tie_is_seldom_timed_again, Run) {
  const Costs tie{.compiled = 100 * kMicrosecond, .interpreted = 101 * kMicrosecond};
  BOOST_TEST(call(400, tie) == 8);
  BOOST_TEST(call(10'000, tie) < 200);
}

BOOST_FIXTURE_TEST_CASE(sizes_that_win_take_turns_to_be_compared, Run) {
  int interpreted = 0;
  for (int index = 0; index < 1000; ++index) {
    now += kMillisecond;  // The rest of the program takes most of the time.
    interpreted += call(1, {.compiled = 500, .interpreted = 1000}, index % 20);
  }
  BOOST_TEST(interpreted <= 24);
}

BOOST_FIXTURE_TEST_CASE(a_size_of_longer_calls_does_not_wait_long_for_its_turn, Run) {
  call(20, kWins, 1);
  BOOST_TEST(call(100, {.compiled = 300 * kMicrosecond, .interpreted = kMicrosecond}, 2) > 50);
}

BOOST_FIXTURE_TEST_CASE(a_narrow_loss_counts_once_the_next_round_confirms_it, Run) {
  const Costs narrow{.compiled = 130 * kMicrosecond, .interpreted = 100 * kMicrosecond};
  call(16, narrow);
  BOOST_TEST(!trial.has_lost());
  call(16, narrow);
  BOOST_TEST(trial.has_lost());
}

BOOST_FIXTURE_TEST_CASE(a_busy_moment_does_not_cost_a_small_win, Run) {
  call(8, {.compiled = 130 * kMicrosecond, .interpreted = 0});
  BOOST_TEST(call(300, {.compiled = 90 * kMicrosecond, .interpreted = 100 * kMicrosecond}) <= 16);
}

BOOST_FIXTURE_TEST_CASE(one_long_call_ends_a_loss, Run) {
  call(100, kLoses);
  BOOST_TEST(call(100, kLong) == 1);
}

BOOST_FIXTURE_TEST_CASE(rare_calls_that_gain_much_outweigh_a_small_loss, Run) {
  const Costs heavy{.compiled = 50 * kMicrosecond, .interpreted = 5 * kMillisecond};
  int interpreted = 0;
  for (int round = 0; round < 2000; ++round) {
    call(99, kLoses);
    interpreted += call(1, heavy);
  }
  BOOST_TEST(interpreted < 100);
}

}  // namespace pyhook::testing
