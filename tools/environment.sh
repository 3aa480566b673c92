#!/bin/sh
# Usage: environment.sh PREFIX FILE [GROUP...]
# Makes the conda environment at the absolute path PREFIX hold what FILE lists, or only the groups
# that are named. It never deletes one, and leaves a PREFIX that is a symbolic link to whoever owns
# its target. Exits with 3 if there is no conda tool, or if PREFIX is a virtual environment.
set -eu
prefix=$1
file=$2
shift 2
stamp=$prefix/.ready

[ ! -f "$prefix/pyvenv.cfg" ] || exit 3
[ ! -L "$prefix" ] || exit 0

wanted=$(awk -v groups="$*" -v machine="$(uname -m)" '
  BEGIN { keep = 1 }
  /^  # / {
    name = $2
    sub(/[.:,]$/, "", name)
    keep = (groups == "" || index(" " groups " ", " " name " ")) && (machine == "x86_64" || !/x86-64 only/)
  }
  keep && !/^ *#/' "$file")
if [ -f "$stamp" ] && ! echo "$wanted" | grep -qvxFf "$stamp"; then
  exit 0
fi

tool=$(command -v micromamba || command -v mamba || command -v conda ||
  echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
if [ -d "$prefix/conda-meta" ]; then
  action=update
  if [ -z "$tool" ]; then
    echo "Updating $prefix needs micromamba, mamba or conda; install one, or remove it." >&2
    exit 1
  fi
elif [ -z "$tool" ]; then
  exit 3
elif [ ! -e "$prefix" ] || rmdir "$prefix" 2>/dev/null; then
  action=create
else
  echo "$prefix exists and is not a conda environment; move it away and try again." >&2
  exit 1
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
echo "$wanted" | grep -v '# no-deps$' > "$folder/environment.yml"
alone=$(echo "$wanted" | awk '/# no-deps$/ { print $2 }')
echo "Setting up $prefix from $file"
# conda is a Python program, and pip's isolated build would hide its modules from it.
unset PYTHONPATH PYTHONNOUSERSITE
CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
  "$tool" env "$action" -q -p "$prefix" -f "$folder/environment.yml" || exit 1
for package in $alone; do
  "$prefix/bin/python" -m pip install --quiet --no-deps "$package" || exit 1
done
echo "$wanted" > "$stamp"
