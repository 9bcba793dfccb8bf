#include <string>

#include "cpython/elements.h"
#include "module.h"

namespace pyhook::testing {
namespace {

bool are_same_word(const std::string& one, const std::string& other) {
  const Ref first = Ref::steal(PyUnicode_FromString(one.c_str()));
  const Ref second = Ref::steal(PyUnicode_FromString(other.c_str()));
  PyObject_Hash(first.get());  // Their headers then differ.
  return cpython::are_same_word(first.get(), second.get());
}

// Only two strings with one hash could show a fault here to a program.
BOOST_FIXTURE_TEST_CASE(each_character_of_a_word_counts, Module) {
  for (std::size_t size = 1; size <= 20; ++size) {
    const std::string word(size, 'a');
    BOOST_TEST(are_same_word(word, word) == (size <= 16));
    BOOST_TEST(!are_same_word(word, word + 'a'));
    for (std::size_t at = 0; at < size; ++at) {
      BOOST_TEST(!are_same_word(word, std::string(word).replace(at, 1, "b")));
    }
  }
  BOOST_TEST(!are_same_word("\u0101a", "\u0101b"));
}

}  // namespace
}  // namespace pyhook::testing
