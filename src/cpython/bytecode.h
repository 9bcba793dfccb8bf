// A code object's instructions, as they were compiled.
#pragma once

#include "cpython/internals.h"
// internals.h goes first.
#include <opcode.h>

#include <span>
#include <vector>

#include "cpython/compat.h"

namespace pyhook::cpython {

// The owner keeps the bytes.
inline std::span<const unsigned char> plain_bytecode(PyCodeObject* code, Ref& owner) noexcept {
  owner = Ref::steal(PyCode_GetCode(code));
  if (!owner) {
    PyErr_Clear();
    return {};
  }
  return {reinterpret_cast<unsigned char*>(PyBytes_AS_STRING(owner.get())),
          static_cast<std::size_t>(PyBytes_GET_SIZE(owner.get()))};
}

struct Instruction {
  unsigned opcode;
  unsigned argument;
  int offset;  // in bytes, of its first EXTENDED_ARG if it has any
  int end;     // past its caches
};

inline std::vector<Instruction> instructions_of(PyCodeObject* code) noexcept {
  Ref owner;
  const std::span bytecode = plain_bytecode(code, owner);
  std::vector<Instruction> all;
  unsigned argument = 0;
  for (int next = 0; next < std::ssize(bytecode);) {
    const unsigned opcode = bytecode[next];
    argument = argument << 8U | bytecode[next + 1];
    for (next += 2; next < std::ssize(bytecode) && bytecode[next] == CACHE;) {
      next += 2;
    }
    if (opcode != EXTENDED_ARG) {
      all.push_back({opcode, std::exchange(argument, 0), all.empty() ? 0 : all.back().end, next});
    }
  }
  return all;
}

}  // namespace pyhook::cpython
