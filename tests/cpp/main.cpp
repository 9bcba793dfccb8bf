#include <Python.h>

#include <boost/test/unit_test.hpp>

namespace {

struct EmbeddedInterpreter {
  // It poses as the Python that the build uses, and so finds that environment's NumPy.
  EmbeddedInterpreter() {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = 0;
    PyConfig_SetBytesString(&config, &config.executable, PYHOOK_PYTHON);
    const PyStatus status = Py_InitializeFromConfig(&config);
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status) != 0) {
      Py_ExitStatusException(status);
    }
  }
  EmbeddedInterpreter(const EmbeddedInterpreter&) = delete;
  EmbeddedInterpreter& operator=(const EmbeddedInterpreter&) = delete;
  ~EmbeddedInterpreter() { Py_FinalizeEx(); }
};

}  // namespace

BOOST_TEST_GLOBAL_FIXTURE(EmbeddedInterpreter);

int main(int argc, char** argv) {
  return boost::unit_test::unit_test_main([] { return true; }, argc, argv);
}
