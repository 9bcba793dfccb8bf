// Each built-in guard on its own, with values that pass and values that must not.
#include <array>

#include "make_guard.h"
#include "module.h"
#include "tensors/readers.h"

namespace pyhook::testing {
namespace {

using Sources = std::initializer_list<const char*>;

struct Guards : Module {
  Guards() { run("import numpy as np\nclass Base: pass\nclass Derived(Base): pass"); }

  [[nodiscard]] bool passes(const Gc<Guard>& guard, const char* source) const {
    const Ref value = eval(source);
    const Verdict verdict = settle(guard->check(value.get()));
    BOOST_REQUIRE_MESSAGE(verdict != Verdict::error && PyErr_Occurred() == nullptr, source);
    // The tree would never reach the guard with a value that hashes to another branch.
    if (const auto key = guard->branch_key(); key && verdict == Verdict::pass) {
      BOOST_CHECK_MESSAGE(guard->hash_value(value.get()) == key->hash, "hash of " << source);
    }
    return verdict == Verdict::pass;
  }

  void expect(const Gc<Guard>& guard, Sources passing, Sources failing) const {
    BOOST_REQUIRE(guard);
    for (const char* source : passing) {
      BOOST_CHECK_MESSAGE(passes(guard, source), source << " should pass");
    }
    for (const char* source : failing) {
      BOOST_CHECK_MESSAGE(!passes(guard, source), source << " should fail");
    }
  }

  [[nodiscard]] Gc<Guard> equal_to(const char* source) const {
    return guard_named("value", eval(source).get(), Py_None);
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(guards, Guards)

BOOST_AUTO_TEST_CASE(a_type_guard_is_exact_and_an_instance_guard_takes_subclasses) {
  expect(guard_named("type", eval("Base").get()), {"Base()"}, {"Derived()", "Base", "None"});
  expect(guard_named("instance", eval("Base").get()), {"Base()", "Derived()"}, {"Base", "None"});
}

BOOST_AUTO_TEST_CASE(an_identity_guard_keeps_nothing_alive_and_survives_a_reused_address) {
  run("thing = Base()");
  const Gc<Guard> guard = guard_named("identity", eval("thing").get());
  expect(guard, {"thing"}, {"Base()"});
  run("del thing");
  expect(guard, {}, {"Base()"});
  std::vector<PyObject*> dependencies;
  guard->list_weak_dependencies(dependencies);
  BOOST_TEST((dependencies == std::vector<PyObject*>{nullptr}));
}

BOOST_AUTO_TEST_CASE(a_value_guard_tells_apart_numbers_that_compare_equal) {
  expect(equal_to("1"), {"3 - 2"}, {"True", "1.0", "2", "np.int64(1)"});
  expect(equal_to("0.0"), {"0.0"}, {"-0.0", "0"});
  expect(equal_to("float('nan')"), {"float('nan')"}, {"0.0"});
  expect(equal_to("10**30"), {"10**15 * 10**15"}, {"10**30 + 1"});
}

BOOST_AUTO_TEST_CASE(a_value_guard_compares_containers_with_a_snapshot) {
  run("items = [1, (2, {'a': 3, 'b': 4})]");
  const Gc<Guard> guard = equal_to("items");
  expect(guard, {"items", "[1, (2, {'a': 3, 'b': 4})]"},
         {"[1, (2, {'b': 4, 'a': 3})]", "[True, (2, {'a': 3, 'b': 4})]", "tuple(items)", "[1]"});
  run("items[1][1]['a'] = 5");
  expect(guard, {}, {"items"});
}

BOOST_AUTO_TEST_CASE(a_value_that_contains_itself_is_refused) {
  run("items = []; items.append(items)");
  BOOST_TEST(!equal_to("items"));
  BOOST_TEST(raised(PyExc_ValueError));
}

BOOST_AUTO_TEST_CASE(lengths_keys_and_predicates) {
  expect(guard_named("length", 2), {"[1, 2]", "'ab'", "{1: 2, 3: 4}"}, {"[1]", "2"});
  expect(guard_named("keys", eval("{'a': 1, 'b': 2}").get(), Py_None), {"{'a': 0, 'b': 0}"},
         {"{'b': 2, 'a': 1}", "{'a': 1}", "('a', 'b')"});
  expect(guard_named("predicate", eval("lambda x: x > 0").get()), {"1"}, {"0", "None"});
  expect(guard_named("truth"), {"[0]"}, {"[]", "np.ones(2)"});
  expect(guard_named("constant", true), {"None"}, {});
  expect(guard_named("constant", false), {}, {"True"});
}

BOOST_AUTO_TEST_CASE(guards_are_the_same_only_if_they_pass_the_same_values) {
  BOOST_TEST(equal_to("(1, 'a')")->same_as(*equal_to("(1, 'a')")));
  BOOST_TEST(equal_to("(1, 'a')")->fingerprint() == equal_to("(1, 'a')")->fingerprint());
  BOOST_TEST(!equal_to("1")->same_as(*equal_to("True")));
  BOOST_TEST(!guard_named("type", eval("Base").get())
                  ->same_as(*guard_named("instance", eval("Base").get())));
}

BOOST_AUTO_TEST_CASE(dtypes_and_shapes) {
  expect(guard_named("dtype", eval("np.dtype('<f4')").get(), false),
         {"np.ones(2, '<f4')", "np.float32(1)"}, {"np.ones(2)", "np.ones(2, '>f4')", "1.0"});
  expect(guard_named("shape", eval("(-1, 0)").get(), 0, false),
         {"np.ones((0, 0))", "np.ones((5, 0))"}, {"np.ones((5, 1))", "np.ones(0)", "[[]]"});
}

BOOST_AUTO_TEST_CASE(a_tensor_guard_reads_type_dtype_shape_strides_and_flags) {
  run("grid = np.ones((2, 3)); frozen = grid.copy(); frozen.flags.writeable = False");
  const Sources others = {"grid.astype('f4')", "np.asfortranarray(grid)", "frozen",
                          "grid[0]",           "np.ma.array(grid)",       "grid.tolist()"};
  const Gc<Guard> fixed = guard_named("tensor", eval("grid").get(), Py_None);
  expect(fixed, {"grid * 2"}, others);
  expect(fixed, {}, {"np.ones((4, 3))"});
  const Gc<Guard> any_rows = guard_named("tensor", eval("grid").get(), eval("(-1, 3)").get());
  expect(any_rows, {"grid", "np.ones((4, 3))"}, others);
  expect(any_rows, {}, {"np.ones((2, 4))"});
}

BOOST_AUTO_TEST_CASE(an_array_value_guard_compares_shape_and_elements) {
  expect(guard_named("array_value", eval("np.arange(3.0)").get(), eval("np.array_equal").get()),
         {"np.arange(3.0)", "np.arange(3)", "np.array([2.0, 1.0, 0.0])[::-1]"},
         {"np.ones(3)", "np.arange(3.0)[None]"});
}

BOOST_AUTO_TEST_CASE(the_allocation_guard_fails_for_other_values_and_for_every_numpy_array) {
  expect(guard_named("no_allocation"), {},
         {"None", "1", "[]", "np.float64(1)", "np.ones(3)", "np.empty(0)", "np.empty((2, 0))"});
}

// The Python tests bring each tensor library into these states.
BOOST_AUTO_TEST_CASE(the_allocation_guard_decides_every_state_of_a_tensor) {
  using Kind = TensorView::Kind;
  struct Row {
    const char* state;
    Kind kind;
    bool allocated;
    std::int64_t size;  // negative if it has no shape
    bool passes;
  };
  for (const auto& [state, kind, allocated, size, expected] : std::to_array<Row>({
           {"dense, with data", Kind::dense, true, 3, false},
           {"dense, with zero elements", Kind::dense, true, 0, false},
           {"dense, with no buffer", Kind::dense, false, 3, true},
           {"undefined", Kind::dense, false, -1, true},
           {"sparse or the like, with data", Kind::other, true, 3, true},
           {"sparse or the like, with no buffer", Kind::other, false, 3, true},
           {"distributed, with data", Kind::distributed, true, 3, false},
           {"distributed, with no buffer", Kind::distributed, false, 3, true},
       })) {
    TensorView view;
    view.kind = kind;
    view.allocated = allocated;
    view.has_shape = size >= 0;
    view.shape = Extents(&size, view.has_shape ? 1 : 0);
    BOOST_CHECK_MESSAGE(lacks_allocation(view) == expected, state);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
