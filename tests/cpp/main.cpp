#define BOOST_TEST_MODULE pyhook
#include <Python.h>

#include <boost/test/unit_test.hpp>

namespace {

struct EmbeddedInterpreter {
  EmbeddedInterpreter() { Py_InitializeEx(0); }
  EmbeddedInterpreter(const EmbeddedInterpreter&) = delete;
  EmbeddedInterpreter& operator=(const EmbeddedInterpreter&) = delete;
  ~EmbeddedInterpreter() { Py_FinalizeEx(); }
};

}  // namespace

BOOST_TEST_GLOBAL_FIXTURE(EmbeddedInterpreter);
