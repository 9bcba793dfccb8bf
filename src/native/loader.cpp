#include "native/loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <string_view>

#include "native/run.h"

namespace pyhook::native {
namespace {

template <class T>
std::span<const T> table_in(std::span<const char> object, const Elf64_Shdr& section) noexcept {
  return {reinterpret_cast<const T*>(&object[section.sh_offset]), section.sh_size / sizeof(T)};
}

void* external(const char* name) noexcept {
  constexpr std::string_view kPrefix = "pyhook_";
  if (!std::string_view(name).starts_with(kPrefix)) {
    return dlsym(RTLD_DEFAULT, name);
  }
  const std::string_view own = name + kPrefix.size();
  const std::vector<Symbol>& all = Routines::all();
  if (const auto found = std::ranges::find(all, own, &Symbol::name); found != all.end()) {
    return found->address;
  }
  const std::span forms = Forms::all();
  const auto found = std::ranges::find(forms, own, &NamedForm::name);
  return found != forms.end() ? reinterpret_cast<void*>(found->perform) : nullptr;
}

// Code reaches a function outside through one of these, which lie behind it.
struct Link {
  std::array<std::uint8_t, 8> jump{0xff, 0x25, 2};  // to the address that follows
  const char* address;
};

// False for a kind that is not known.
bool relocate(const Elf64_Rela& relocation, char* place, const Link& link, bool is_own) noexcept {
  const char* target = link.address;
  switch (ELF64_R_TYPE(relocation.r_info)) {
    case R_X86_64_64:
      target += relocation.r_addend;
      std::memcpy(place, static_cast<const void*>(&target), sizeof target);
      return true;
    case R_X86_64_PLT32:
      target = is_own ? target : reinterpret_cast<const char*>(&link.jump);
      break;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      target = reinterpret_cast<const char*>(&link.address);
      break;
    case R_X86_64_PC32:
      if (is_own) {
        break;
      }
      [[fallthrough]];
    default:
      return false;
  }
  const auto distance = static_cast<std::int32_t>(target - place + relocation.r_addend);
  std::memcpy(place, &distance, sizeof distance);
  return true;
}

}  // namespace

LoadedCode::~LoadedCode() { munmap(memory_.data(), memory_.size()); }

std::unique_ptr<LoadedCode> LoadedCode::load(std::span<const char> object) noexcept {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(object.data());
  if (header.e_machine != EM_X86_64) {
    return nullptr;
  }
  const std::span sections(reinterpret_cast<const Elf64_Shdr*>(&object[header.e_shoff]),
                           header.e_shnum);
  const Elf64_Shdr& symbol_table = *std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  const std::span symbols = table_in<Elf64_Sym>(object, symbol_table);
  // The sections keep their offsets, which are aligned as they need.
  const std::size_t first_link = object.size() / sizeof(Link) + 1;
  const std::size_t size = (first_link + symbols.size()) * sizeof(Link);
  void* const mapped =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return nullptr;
  }
  const std::span memory(static_cast<char*>(mapped), size);
  auto loaded = std::make_unique<LoadedCode>(memory);
  std::ranges::copy(object, memory.begin());
  const char* const names = &object[sections[symbol_table.sh_link].sh_offset];
  const auto is_own = [&sections](const Elf64_Sym& symbol) {
    return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < sections.size();
  };
  Link* const links = static_cast<Link*>(mapped) + first_link;
  for (std::size_t index = 0; index < symbols.size(); ++index) {
    const Elf64_Sym& symbol = symbols[index];
    const char* const name = names + symbol.st_name;
    char* const address = is_own(symbol)
                              ? &memory[sections[symbol.st_shndx].sh_offset + symbol.st_value]
                              : static_cast<char*>(external(name));
    links[index] = {.address = address};
    if (is_own(symbol) && std::string_view(name) == "entry") {
      loaded->entry_ = address;
    }
  }
  for (const Elf64_Shdr& section : sections) {
    if ((section.sh_flags & SHF_WRITE) != 0 && section.sh_size != 0) {
      return nullptr;
    }
    if (section.sh_type != SHT_RELA) {
      continue;
    }
    for (const Elf64_Rela& relocation : table_in<Elf64_Rela>(object, section)) {
      const std::size_t index = ELF64_R_SYM(relocation.r_info);
      char* const place = &memory[sections[section.sh_info].sh_offset + relocation.r_offset];
      if (links[index].address == nullptr ||
          !relocate(relocation, place, links[index], is_own(symbols[index]))) {
        return nullptr;
      }
    }
  }
  return mprotect(mapped, memory.size(), PROT_READ | PROT_EXEC) == 0 ? std::move(loaded) : nullptr;
}

}  // namespace pyhook::native
