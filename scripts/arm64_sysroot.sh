#!/usr/bin/env bash
# Unpacks the arm64 builds of the project's libraries into FOLDER, and leaves the system's packages alone.
set -euo pipefail
mkdir -p "$1"
sysroot=$(realpath "$1")
lists=$(dirname "$0")/packages

mapfile -t packages < <(
  grep -h -- '-dev$' "$lists/build.txt" "$lists/test.txt"
  echo "libstdc++-$(g++ -dumpversion)-dev"
)
[[ $(cat "$sysroot/packages" 2>/dev/null) != "${packages[*]}" ]] || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial"
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
  -o Dir::State::Lists="$state/lists" -o Dir::State::Status="$state/status" -o Dir::Cache="$state"
  -o Debug::NoLocking=1 -o APT::Update::Post-Invoke=)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"
for archive in "$state"/archives/*.deb; do dpkg-deb --extract "$archive" "$sysroot"; done

# Absolute links would lead to this machine's own libraries.
find "$sysroot" -type l -lname '/*' -printf '%p\0%l\0' | while read -r -d '' link && read -r -d '' target; do
  ln -sfn "$sysroot$target" "$link"
done
[[ -e $sysroot/lib ]] || ln -s usr/lib "$sysroot/lib"
echo "${packages[*]}" >"$sysroot/packages"
