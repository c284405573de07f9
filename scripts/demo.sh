#!/usr/bin/env bash
# What `make run` shows: a chat model if the hub serves it, else GPT-2, else a benchmark that needs no download.
set -uo pipefail
assay=$1
chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
text_model=openai-community/gpt2

# Ends the script unless the command ends in assay's status for an error, so Ctrl-C starts no second download.
attempt() {
  printf '\n$ %s' "$assay" >&2
  for word in "$@"; do
    if [[ $word == *' '* ]]; then printf ' "%s"' "$word"; else printf ' %s' "$word"; fi
  done >&2
  printf '\n' >&2
  "$assay" "$@"
  local status=$?
  ((status == 2)) || exit "$status"
}

attempt run "$chat_model" "Why is the sky blue?" -n 200 --temperature 0
echo "$chat_model could not be run, so $text_model completes a text instead." >&2
attempt run "$text_model" "The sky is blue because" -n 60 --temperature 0.8 --top-k 40 --seed 1
echo "Neither model could be fetched and run, so this measures SmolLM2-135M's shape on random weights instead." >&2
attempt bench model "$(dirname "$0")/../bench/shapes/smollm2-135m" --random-weights --depth 0 --batch 1
exit 2
