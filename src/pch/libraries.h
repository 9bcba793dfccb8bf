// Precompiled, since most files take longer to parse these than to compile. Python.h is absent
// because src/cpython configures it first. Each file still includes what it uses.
#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>
