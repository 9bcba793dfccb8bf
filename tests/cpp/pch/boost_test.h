// Precompiled, since it takes longer to parse than a test takes to compile.
#include <boost/test/unit_test.hpp>
