// The facts about CPython's dicts and classes that watched state relies on.
#include "cpython/attributes.h"
#include "cpython/stamps.h"
#include "module.h"

namespace pyhook::testing {
namespace {

struct Watching : Module {
  Watching() { run("class Base: a = 1\nclass Class(Base): pass\nthing = Class(); thing.b = 2"); }

  void read(const char* name) {
    const Ref key = Ref::steal(PyUnicode_InternFromString(name));
    BOOST_REQUIRE(cpython::witness_attribute(eval("thing").get(), key.get(), witness).has_value());
    witness.seal();
    BOOST_REQUIRE(witness.holds());
  }

  StampWitness witness;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(watched_state, Watching)

BOOST_AUTO_TEST_CASE(a_thousand_keys_take_one_stamp_and_other_keys_do_not_matter) {
  run("keys = [f'k{n}' for n in range(1000)]; globals().update(dict.fromkeys(keys, 0))");
  const Ref keys = eval("keys");
  for (Py_ssize_t index = 0; index < 1000; ++index) {
    BOOST_REQUIRE(witness.dict_item(globals(), PyList_GET_ITEM(keys.get(), index)).has_value());
  }
  BOOST_TEST(witness.stamp_count() == 1U);
  run("for counter in range(9): pass");
  BOOST_TEST(witness.holds());
  run("k999 = 1");
  BOOST_TEST(!witness.holds());
}

BOOST_AUTO_TEST_CASE(a_change_to_a_base_class_is_seen) {
  read("a");
  run("Base.a = 3");
  BOOST_TEST(!witness.holds());
}

BOOST_AUTO_TEST_CASE(an_attribute_that_starts_to_shadow_is_seen) {
  read("a");
  run("thing.a = 3");
  BOOST_TEST(!witness.holds());
}

BOOST_AUTO_TEST_CASE(reading_an_attribute_makes_no_dict) {
  read("b");
  BOOST_TEST(cpython::instance_dict(eval("thing").get()) == nullptr);
  run("thing.b = 3");
  BOOST_TEST(!witness.holds());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace pyhook::testing
