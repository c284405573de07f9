#!/usr/bin/env bash
# What `make run` shows: a chat model if the hub serves it, else GPT-2, else a benchmark that needs no download.
# Then the top lines of that model's profile.
set -uo pipefail
assay=$1
chat_model=HuggingFaceTB/SmolLM2-135M-Instruct
text_model=openai-community/gpt2

show() {
  printf '\n$ %s' "$assay" >&2
  for word in "$@"; do
    if [[ $word == *' '* ]]; then printf ' "%s"' "$word"; else printf ' %s' "$word"; fi
  done >&2
  printf '\n' >&2
  "$assay" "$@"
}

# Fails only on assay's status for an error. Any other failure ends the script, so Ctrl-C starts no second download.
attempt() {
  show "$@"
  local status=$?
  ((status == 0 || status == 2)) || exit "$status"
  return "$status"
}

end_with_profile() {
  show profile "$@" --prompt 128 --generate 32 --iterations 1 --top 5
  exit
}

attempt run "$chat_model" "Why is the sky blue?" -n 200 --temperature 0 && end_with_profile "$chat_model"
echo "$chat_model could not be run, so $text_model completes a text instead." >&2
attempt run "$text_model" "The sky is blue because" -n 60 --temperature 0.8 --top-k 40 --seed 1 &&
  end_with_profile "$text_model"
echo "Neither model could be fetched and run, so this measures SmolLM2-135M's shape on random weights instead." >&2
shape=$(dirname "$0")/../bench/shapes/smollm2-135m
attempt bench model "$shape" --random-weights --depth 0 --batch 1 && end_with_profile "$shape" --random-weights
exit 2
