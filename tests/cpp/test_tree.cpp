#include <array>
#include <random>

#include "guards/chain_set.h"
#include "guards/reference.h"
#include "make_guard.h"
#include "module.h"

namespace pyhook::testing {
namespace {

// Passes one int, and counts how often it is asked.
class CountingGuard final : public Guard {
 public:
  CountingGuard(long number, int& checks) : number_(number), checks_(&checks) {}

  Verdict check(PyObject* value) const noexcept override {
    ++*checks_;
    return verdict_of(PyLong_AsLong(value) == number_);
  }
  std::optional<bool> prove(PyObject* value, Witness& /*witness*/) const noexcept override {
    return check(value) == Verdict::pass;
  }
  [[nodiscard]] std::optional<BranchKey> branch_key() const noexcept override {
    return BranchKey{.family = 99, .hash = static_cast<std::uint64_t>(number_)};
  }
  std::optional<std::uint64_t> hash_value(PyObject* value) const noexcept override {
    return PyLong_AsLong(value);
  }

 private:
  long number_;
  int* checks_;
};

struct Chains : Module {
  Chains() { run("pool = [0, 1, True, 1.0, 'a', 'bc', (), (1, 2), [1], None]; G = H = 0"); }

  PyObject* any_value() { return PyList_GET_ITEM(pool().get(), random() % 10); }
  [[nodiscard]] Ref pool() const { return eval("pool"); }

  Check any_check() {
    static constexpr std::array kNames{"'x'", "'y'", "'G'", "'H'"};
    const std::size_t name = random() % kNames.size();
    const Gc<Expr> expr =
        Expr::make(name < 2 ? Expr::Kind::local : Expr::Kind::global, eval(kNames[name]).get(), {});
    const std::array guards{guard_named("type", as_object(Py_TYPE(any_value()))),
                            guard_named("identity", any_value()),
                            guard_named("value", any_value(), Py_None),
                            guard_named("length", static_cast<Py_ssize_t>(random() % 3)),
                            guard_named("kind", any_value()),
                            guard_named("truth")};
    return {.guard = guards[random() % guards.size()], .expr = expr};
  }

  [[nodiscard]] Call call_with(PyObject* const* arguments) const {
    return {arguments, nullptr, globals(), PyEval_GetBuiltins()};
  }

  [[nodiscard]] Check on(const char* name, const Gc<Guard>& guard) const {
    const Ref key = Ref::steal(PyUnicode_FromString(name));
    const bool is_local = set.layout().find(key.get()).has_value();
    return {.guard = guard,
            .expr = Expr::make(is_local ? Expr::Kind::local : Expr::Kind::global, key.get(), {})};
  }

  [[nodiscard]] Gc<Guard> equal_to(const std::string& source) const {
    return guard_named("value", eval(source).get(), Py_None);
  }

  Gc<Chain> add(std::vector<Check> checks) {
    Gc<Chain> chain = make_gc<Chain>(std::move(checks));
    BOOST_REQUIRE(set.add(chain));
    return chain;
  }

  // `arguments` is the Python source of a pair.
  Found find(const std::string& arguments) {
    const Ref pair = eval(arguments);
    return set.tree()->find(call_with(PySequence_Fast_ITEMS(pair.get())));
  }

  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the test has to repeat
  ChainSet set{{.places = eval("{'x': 0, 'y': 1}")}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tree, Chains)

BOOST_AUTO_TEST_CASE(it_agrees_with_the_reference_evaluator) {
  int matches = 0;
  for (int round = 0; round < 300; ++round) {
    BOOST_REQUIRE(set.add(make_gc<Chain>(std::vector{any_check(), any_check(), any_check()})));
    for (int lookup = 0; lookup < 20; ++lookup) {
      PyDict_SetItemString(globals(), random() % 2 == 0 ? "G" : "H", any_value());
      const std::array arguments{any_value(), any_value()};
      const Gc<Tree> tree = set.tree();
      const Found found = tree->find(call_with(arguments.data()));
      BOOST_REQUIRE(!found.error && PyErr_Occurred() == nullptr);
      BOOST_REQUIRE(found.chain ==
                    reference::find(*tree, set.layout(), call_with(arguments.data())).chain);
      matches += found.chain != nullptr ? 1 : 0;
    }
  }
  BOOST_TEST((matches > 600 && matches < 5400));
}

BOOST_AUTO_TEST_CASE(a_chain_dies_with_the_object_that_it_guards) {
  run("class Thing: pass\nthing = Thing()");
  const Check check{.guard = guard_named("identity", eval("thing").get()),
                    .expr = Expr::make(Expr::Kind::local, eval("'x'").get(), {})};
  const Gc<Chain> chain = make_gc<Chain>(std::vector{check});
  BOOST_REQUIRE(set.add(chain));
  BOOST_TEST(!chain->is_dead());
  run("del thing");
  BOOST_TEST(chain->is_dead());
}

BOOST_AUTO_TEST_CASE(the_first_chain_that_matches_wins_and_a_dead_one_is_passed_over) {
  const Gc<Chain> narrow = add({on("x", equal_to("1")), on("y", equal_to("2"))});
  const Gc<Chain> wide = add({on("x", equal_to("1"))});
  BOOST_TEST(find("1, 2").chain == narrow.get());
  BOOST_TEST(find("1, 3").chain == wide.get());
  BOOST_TEST(find("0, 2").chain == nullptr);
  narrow->kill();
  BOOST_TEST(find("1, 2").chain == wide.get());
  set.clear();
  BOOST_TEST(find("1, 2").chain == nullptr);
}

BOOST_AUTO_TEST_CASE(one_of_many_chains_is_found_with_one_check) {
  int checks = 0;
  std::vector<Gc<Chain>> chains;
  chains.reserve(64);
  for (long number = 0; number < 64; ++number) {
    chains.push_back(add({on("x", make_gc<CountingGuard>(number, checks))}));
  }
  BOOST_TEST(find("63, 0").chain == chains.back().get());
  BOOST_TEST(checks == 1);
}

BOOST_AUTO_TEST_CASE(a_check_that_chains_share_runs_once) {
  int checks = 0;
  const Gc<Guard> shared = make_gc<CountingGuard>(1, checks);
  add({on("x", shared), on("y", equal_to("'a'"))});
  const Gc<Chain> second = add({on("x", shared), on("y", equal_to("'b'"))});
  BOOST_TEST(find("1, 'b'").chain == second.get());
  BOOST_TEST(checks == 1);
}

BOOST_AUTO_TEST_CASE(a_global_is_checked_again_only_after_it_changes) {
  int checks = 0;
  const Gc<Chain> chain = add({on("G", make_gc<CountingGuard>(0, checks))});
  BOOST_TEST(find("0, 0").chain == chain.get());
  run("H = 5");
  BOOST_TEST(find("0, 0").chain == chain.get());
  BOOST_TEST(checks == 1);
  run("G = 5");
  BOOST_TEST(find("0, 0").chain == nullptr);
  run("del G");
  BOOST_TEST(find("0, 0").chain == nullptr);
  run("G = 0");
  BOOST_TEST(find("0, 0").chain == chain.get());
}

BOOST_AUTO_TEST_CASE(an_exception_in_a_guard_is_a_miss_but_an_interrupt_gets_through) {
  run("def throw(error): raise error");
  add({on("x", guard_named("predicate", eval("throw").get()))});
  const Found missed = find("ValueError, 0");
  BOOST_TEST((missed.chain == nullptr && !missed.error && PyErr_Occurred() == nullptr));
  BOOST_TEST(find("KeyboardInterrupt, 0").error);
  BOOST_TEST(raised(PyExc_KeyboardInterrupt));
}

BOOST_AUTO_TEST_CASE(a_chain_on_an_unknown_local_is_refused) {
  const Check check{.guard = guard_named("truth"),
                    .expr = Expr::make(Expr::Kind::local, eval("'z'").get(), {})};
  BOOST_TEST(!set.add(make_gc<Chain>(std::vector{check})));
  BOOST_TEST(raised(PyExc_ValueError));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
