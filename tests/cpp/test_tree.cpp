#include <array>
#include <random>

#include "guards/chain_set.h"
#include "guards/factories.h"
#include "guards/reference.h"
#include "module.h"

namespace pyhook::testing {
namespace {

struct Forest : Module {
  Forest() { run("pool = [0, 1, True, 1.0, 'a', 'bc', (), (1, 2), [1], None]; G = H = 0"); }

  PyObject* any_value() { return PyList_GET_ITEM(pool().get(), random() % 10); }
  [[nodiscard]] Ref pool() const { return eval("pool"); }

  Check any_check() {
    static constexpr std::array kNames{"'x'", "'y'", "'G'", "'H'"};
    const std::size_t name = random() % kNames.size();
    const Gc<Expr> expr =
        Expr::make(name < 2 ? Expr::Kind::local : Expr::Kind::global, eval(kNames[name]).get(), {});
    const std::array guards{type_guard(as_object(Py_TYPE(any_value()))),
                            identity_guard(any_value()),
                            value_guard(any_value(), Py_None),
                            length_guard(static_cast<Py_ssize_t>(random() % 3)),
                            kind_guard(any_value()),
                            truth_guard()};
    return {.guard = guards[random() % guards.size()], .expr = expr};
  }

  [[nodiscard]] Call call_with(PyObject* const* arguments) const {
    return {arguments, nullptr, globals(), PyEval_GetBuiltins()};
  }

  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): the test has to repeat
  ChainSet set{{.places = eval("{'x': 0, 'y': 1}")}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tree, Forest)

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
  const Check check{.guard = identity_guard(eval("thing").get()),
                    .expr = Expr::make(Expr::Kind::local, eval("'x'").get(), {})};
  const Gc<Chain> chain = make_gc<Chain>(std::vector{check});
  BOOST_REQUIRE(set.add(chain));
  BOOST_TEST(!chain->is_dead());
  run("del thing");
  BOOST_TEST(chain->is_dead());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
