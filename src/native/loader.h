// Loads machine code with no help from LLVM, which a warm start then need not import.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace pyhook::native {

class LoadedCode {
 public:
  // Takes an ELF object that LLVM has written. Null if it needs more than absolute addresses,
  // which is all that x86-64's large code model uses.
  static std::unique_ptr<LoadedCode> load(std::span<const char> object) noexcept;

  explicit LoadedCode(std::span<char> memory) noexcept : memory_(memory) {}
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  [[nodiscard]] void* entry() const noexcept { return entry_; }

 private:
  std::span<char> memory_;
  void* entry_ = nullptr;
};

}  // namespace pyhook::native
