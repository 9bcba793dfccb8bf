// Precompiled, since most files take longer to parse these than to compile. Python.h is absent
// because src/cpython configures it first. Each file still includes what it uses.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>
