#include <boost/test/unit_test.hpp>

#include "sampling/promise.h"

namespace pyhook::testing {
namespace {

constexpr int kSamplesInSecond = 250;

// Of so many functions that none has been seen lately. Zero stands for never.
void run_flat(Promise& promise, int seconds, int new_in_every, int in_c_in_every = 0) {
  for (int count = 1; count <= seconds * kSamplesInSecond; ++count) {
    const auto is_due = [count](int every) { return every != 0 && count % every == 0; };
    promise.add({.is_familiar = false,
                 .is_first = is_due(new_in_every),
                 .is_between_instructions = true,
                 .is_prompt = !is_due(in_c_in_every)},
                1.0 / kSamplesInSecond);
  }
}

BOOST_AUTO_TEST_SUITE(promise)

BOOST_AUTO_TEST_CASE(a_flat_profile_is_worth_compiling_once_it_has_repeated_for_seconds) {
  Promise promise;
  run_flat(promise, 1, 50);
  BOOST_TEST((promise.is_flat() && !promise.has_lasted()));
  run_flat(promise, 2, 50);
  BOOST_TEST((promise.is_repetitive() && promise.has_lasted() && !promise.is_flat()));
}

BOOST_AUTO_TEST_CASE(ever_new_functions_are_not) {
  Promise promise;
  run_flat(promise, 60, 5);
  BOOST_TEST((!promise.is_repetitive() && !promise.has_lasted()));
}

BOOST_AUTO_TEST_CASE(nor_is_code_that_is_half_the_time_in_long_calls_of_c) {
  Promise promise;
  run_flat(promise, 60, 0, 2);
  BOOST_TEST(!promise.is_repetitive());
}

BOOST_AUTO_TEST_CASE(only_a_long_new_phase_ends_it) {
  Promise promise;
  run_flat(promise, 10, 0);
  run_flat(promise, 1, 2);
  BOOST_TEST(promise.is_repetitive());
  run_flat(promise, 2, 2);
  BOOST_TEST(!promise.is_repetitive());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace pyhook::testing
