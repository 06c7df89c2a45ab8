#!/usr/bin/env bash
# The exploratory runs of docs/findings.md. Give the names of the cubes that you want, or none for all.
# They were fixed after the standard study's results for these models, and before any of their own trials.
set -euo pipefail
cd "$(dirname "$0")"

every=(doses layers corrupted thinking)
granite=(--model ibm-granite/granite-3.3-2b-instruct)

for name in "${@:-${every[@]}}"; do
    case $name in
        doses) design=("${granite[@]}" --strength 0.05,0.1,0.2,0.3,0.4 --condition main,negated --trials 80) ;;
        layers) design=("${granite[@]}" --strength 0.4 --layer 0-7,8-15,16-23,24-31,32-39 --trials 80) ;;
        # An item of these has six trials, so this is one item for each of the 100 wordings.
        corrupted) design=("${granite[@]}" --strength 0.2 --condition main,triad,scrambled --trials 600) ;;
        thinking) design=(--model HuggingFaceTB/SmolLM3-3B --strength 0.2 --set think=0,400 --trials 40) ;;
    esac
    selfprobe run localize "${design[@]}" --seed 102 --set same_sentence=false -o "$name.nc"
done
if (($# == 0)); then
    ./draw.sh
fi
