// Makes short strings and bytes. Each function gives null if there is no memory.
#pragma once

#include <cstring>
#include <string_view>

#include "native/objects.h"

namespace pyhook::native {

// For a few bytes, a call of `memcpy` or `memcmp` takes longer than the work.
inline constexpr std::size_t kFew = 4;

[[gnu::always_inline]] inline char* copy_to(char* to, std::string_view text) noexcept {
  if (text.size() > kFew) {
    // GCC 12 makes a loop over single bytes of `std::ranges::copy`.
    return static_cast<char*>(std::memcpy(to, text.data(), text.size())) + text.size();
  }
  if (!text.empty()) {
    for (const std::size_t at :
         {std::size_t{0}, (text.size() - 1) / 2, text.size() / 2, text.size() - 1}) {
      to[at] = text[at];
    }
  }
  return to + text.size();
}

inline PyObject* text_of(std::string_view ascii) noexcept {
  if (ascii.size() == 1) {
    return cpython::new_character(ascii.front());
  }
  PyObject* const text = or_clear(cpython::new_ascii(ascii.size()));
  if (text != nullptr) {
    copy_to(cpython::ascii_in(text), ascii);
  }
  return text;
}

// Of bytes or a bytearray.
inline std::string_view bytes_in(PyObject* data) noexcept {
  return {PyBytes_CheckExact(data) ? PyBytes_AS_STRING(data) : PyByteArray_AS_STRING(data),
          static_cast<std::size_t>(Py_SIZE(data))};
}

inline PyObject* bytes_of(std::string_view first, std::string_view second = {}) noexcept {
  const std::size_t size = first.size() + second.size();
  if (size < 2) {  // CPython shares these.
    const std::string_view only = first.empty() ? second : first;
    return or_clear(PyBytes_FromStringAndSize(only.data(), static_cast<Py_ssize_t>(only.size())));
  }
  PyObject* const made = or_clear(cpython::new_bytes(size));
  if (made != nullptr) {
    copy_to(copy_to(PyBytes_AS_STRING(made), first), second);
  }
  return made;
}

}  // namespace pyhook::native
