// What the core precompiles. Unlike the run-time, it uses Boost.
#include <boost/container/small_vector.hpp>

#include "pch/standard.h"
