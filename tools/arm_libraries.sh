#!/bin/sh
# Usage: arm_libraries.sh ROOT COMPILER
# Unpacks the system's arm64 packages of Pumice's libraries under the absolute path ROOT. apt runs on
# lists of its own there, so this needs no privileges and changes nothing else.
set -eu
root=$1
packages="libcli11-dev libfast-float-dev libgomp1 libgtest-dev libhwy-dev liblzf-dev
  libopenblas-openmp-dev libpng-dev libstdc++6 libutfcpp-dev nlohmann-json3-dev zlib1g-dev"

for tool in apt-get "$2" qemu-aarch64; do
  if ! command -v "$tool" > /dev/null; then
    echo "Testing for Arm needs $tool. On Debian, this installs the tools:" >&2
    echo "  sudo apt-get install g++-aarch64-linux-gnu qemu-user" >&2
    exit 1
  fi
done
[ "$(cat "$root/.ready" 2> /dev/null)" != "$packages" ] || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$root" "$state/lists/partial" "$state/archives/partial"
: > "$state/status"
apt() {
  apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1 \
    -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status" \
    -o Dir::Cache="$state" "$@"
}
apt update
apt install --download-only --no-install-recommends $packages
for package in "$state"/archives/*.deb; do
  dpkg-deb --extract "$package" "$root"
done
# An absolute link would lead out to the host's libraries.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfn "$root$(readlink "$link")" "$link"
done
echo "$packages" > "$root/.ready"
