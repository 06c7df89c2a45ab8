#!/usr/bin/env bash
# The commands that made the pilot of the standard study. Its seed, dose and size were fixed before it ran.
set -euo pipefail
cd "$(dirname "$0")"

reversal=main,negated,crossed,stated,stated-negated,stated-crossed,clean-main,clean-negated,clean-crossed

for model in ibm-granite/granite-3.3-2b-instruct HuggingFaceTB/SmolLM3-3B; do
    run=(selfprobe run localize --model "$model" --seed 15 --strength 0.2 --trials 80 --dtype bfloat16)
    "${run[@]}" --condition controls -o "${model##*/}/localize.nc"
    "${run[@]}" --condition "$reversal" --set same_sentence=false -o "${model##*/}/different.nc"
done
