#include "cpython/compat.h"
#include "dispatch/signature.h"
#include "module.h"

namespace pyhook::testing {
namespace {

struct Binder : Module {
  // Whether the call binds, and then to `expected`.
  [[nodiscard]] bool binds(const char* values, const char* keywords, const char* expected) const {
    const Ref function = eval("lambda a, /, b=2, *rest, k, **more: 0");
    const Ref arguments = eval(values);
    const Ref names = eval(keywords);
    PyFunctionObject* const callee = cpython::as_function(function.get());
    const Signature signature(cpython::as_code(callee->func_code));
    BoundParameters bound(signature);
    if (!bound.bind(signature, callee, PySequence_Fast_ITEMS(arguments.get()),
                    PyTuple_GET_SIZE(arguments.get()) - PyTuple_GET_SIZE(names.get()),
                    names.get())) {
      BOOST_TEST(PyErr_Occurred() == nullptr);
      return false;
    }
    const Ref wanted = eval(expected);
    BOOST_REQUIRE(PyTuple_GET_SIZE(wanted.get()) == signature.total);
    for (Py_ssize_t index = 0; index < signature.total; ++index) {
      PyObject* const item = PyTuple_GET_ITEM(wanted.get(), index);
      BOOST_TEST(PyObject_RichCompareBool(bound.data()[index], item, Py_EQ) == 1);
    }
    return true;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(parameters_are_bound_in_varnames_order, Binder) {
  BOOST_TEST(binds("1, 9", "'k',", "1, 2, 9, (), {}"));
  BOOST_TEST(binds("1, 3, 4, 9, 8", "'k', 'a'", "1, 3, 9, (4,), {'a': 8}"));
  BOOST_TEST(!binds("1,", "()", "()"));
  BOOST_TEST(!binds("1, 3, 9, 4", "'k', 'b'", "()"));
}

}  // namespace pyhook::testing
