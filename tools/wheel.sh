#!/bin/sh
# Usage: wheel.sh PREFIX VERSION BUILD GPUS [CMAKE_ARGUMENT...]
# Adds a wheel for Python VERSION to dist. PREFIX is the checkout's environment, with nvcc in `cuda`.
# Every version shares the folder BUILD, so that only the Python module is compiled again.
set -eu
prefix=$1
version=$2
build=$3
gpus=$(echo $4 | tr ' ' ';')
shift 4
for argument; do
  shift
  set -- "$@" "-Ccmake.args=$argument"
done

mkdir -p "$build"
printf 'channels: [conda-forge, nodefaults]\ndependencies: [python=%s, pip]\n' "$version" \
  > "$build/python.yml"
sh tools/environment.sh "$prefix/python$version" "$build/python.yml"

rm -rf "$build/plain"
"$prefix/python$version/bin/python" -m pip wheel . --verbose --no-deps -w "$build/plain" \
  -Cbuild-dir="$build" -Ccmake.define.CMAKE_CUDA_COMPILER="$prefix/cuda/bin/nvcc" \
  -Ccmake.define.CMAKE_CUDA_ARCHITECTURES="$gpus" "$@"

# The build has bundled all but the SYCL runtime, so auditwheel only checks the wheel and tags it.
"$prefix/bin/python" -m auditwheel repair "$build"/plain/*.whl -w dist --exclude 'libsycl.so*' \
  --exclude 'libsvml.so*' --exclude 'libirng.so*' --exclude 'libimf.so*' --exclude 'libintlc.so*'
