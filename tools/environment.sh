#!/bin/sh
# Usage: environment.sh PREFIX FILE
# Makes the conda environment at the absolute path PREFIX hold what FILE lists. It never deletes
# one, and leaves a PREFIX that is a symbolic link to whoever owns its target.
set -eu
prefix=$1
file=$2
stamp=$prefix/.ready

if [ -L "$prefix" ] || cmp -s "$file" "$stamp"; then
  exit 0
fi

tool=$(command -v micromamba || command -v mamba || command -v conda ||
  echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
if [ -z "$tool" ]; then
  echo "Setting up $prefix needs micromamba, mamba or conda; install one and try again." >&2
  exit 1
fi

if [ -d "$prefix/conda-meta" ]; then
  action=update
elif [ ! -e "$prefix" ] || rmdir "$prefix" 2>/dev/null; then
  action=create
else
  echo "$prefix exists and is not a conda environment; move it away and try again." >&2
  exit 1
fi

echo "Setting up $prefix from $file"
CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$tool" env "$action" -q -p "$prefix" -f "$file"
cp "$file" "$stamp"
