#!/usr/bin/env bash
# Installs the missing Debian packages of the lists named, such as: install_packages.sh build test
set -euo pipefail

packages=()
for list in "$@"; do
  mapfile -t -O "${#packages[@]}" packages <"$(dirname "$0")/packages/$list.txt"
done

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. If the build fails, install its equivalents of: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *ii* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
