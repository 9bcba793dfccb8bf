# Sourced by the other scripts. Everything that they make goes under build/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_COMPILE=0
unset PYTHONDONTWRITEBYTECODE

# The folders of tests/python that need no tensor library but NumPy.
core_tests=(auto bytecode cli compiler/test_interface.py diagnostics dispatch guards inference process state backends/native)

# activate NAME: makes the virtual environment build/NAME with $PYTHON if need be, and enters it.
activate() {
  [ -x "$root/build/$1/bin/pip" ] || "${PYTHON:-python3}" -m venv "$root/build/$1"
  export VIRTUAL_ENV=$root/build/$1 PATH=$root/build/$1/bin:$PATH
}

# requirements KEY...: prints a list from pyproject.toml, one item a line.
requirements() {
  python -c '
import functools, sys, tomllib
with open(sys.argv[1], "rb") as file:
    print(*functools.reduce(dict.get, sys.argv[2:], tomllib.load(file)), sep="\n")
' "$root/pyproject.toml" "$@"
}

# Without build isolation, the dependencies that have no wheel are built with this setuptools.
install_build_tools() {
  pip install --quiet 'pip>=23.1' 'setuptools>=70.1' ninja patchelf \
    -r <(requirements build-system requires)
}

# install_pyhook EXTRAS [PIP_OPTION...]: builds in a folder that is kept, so the next build is quick.
install_pyhook() {
  echo "Installing pyhook[$1] in ${VIRTUAL_ENV#"$root"/}" >&2
  install_build_tools
  pip install --quiet --no-build-isolation -Cbuild-dir="$VIRTUAL_ENV/native" "${@:2}" "$root[$1]"
}
