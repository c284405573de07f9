#!/usr/bin/env bash
# Runs each fuzzer in FOLDER for SECONDS, from its committed seeds: fuzz.sh FOLDER SECONDS
set -euo pipefail
folder=$1
seconds=$2

for fuzzer in "$folder"/*_fuzz; do
  name=$(basename "$fuzzer" _fuzz)
  mkdir -p "$folder/corpus/$name"
  echo "Fuzzing $name for $seconds s"
  "$fuzzer" "$folder/corpus/$name" "$(dirname "$0")/../tests/fixtures/fuzz/$name" -max_total_time="$seconds" \
    -timeout=30 -artifact_prefix="$folder/$name-" 2>"$folder/$name.log" || {
    tail -n 60 "$folder/$name.log"
    exit 1
  }
  tail -n 1 "$folder/$name.log"
done
