#!/bin/sh
# Usage: virtual_environment.sh PREFIX FILE
# For a machine with no conda tool: makes a Python virtual environment at PREFIX hold what the
# requirements FILE lists. The C++ libraries then come from the system.
set -eu
prefix=$1
file=$2
stamp=$prefix/.ready

if [ -L "$prefix" ] || cmp -s "$file" "$stamp"; then
  exit 0
fi

# The first that can build the module, which needs the headers and a build with the GIL.
best_python() {
  for python in python3 python3.12 python3.13 python3.14 python3.15 python3.11 python3.10 \
    "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/3.*/bin/python3; do
    if "$python" -c 'import ensurepip, os, sys, sysconfig as c
assert sys.version_info >= (3, 10) and not c.get_config_var("Py_GIL_DISABLED")
assert os.path.exists(c.get_path("include") + "/Python.h")' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo python3
}

if [ ! -f "$prefix/pyvenv.cfg" ]; then
  if [ -e "$prefix" ] && ! rmdir "$prefix" 2>/dev/null; then
    echo "$prefix exists and is not an environment; move it away and try again." >&2
    exit 1
  fi
  python=$(best_python)
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    echo "Setting up $prefix needs micromamba, mamba or conda, or else Python's venv:" >&2
    echo "  sudo apt-get install python3-venv python3-dev" >&2
    exit 1
  fi
  echo "There is no conda tool, so $prefix will be a virtual environment of $("$python" -V),"
  echo "and the C++ libraries will be the system's."
  "$python" -m venv "$prefix"
fi
"$prefix/bin/python" -m pip install --quiet --requirement "$file"
cp "$file" "$stamp"
