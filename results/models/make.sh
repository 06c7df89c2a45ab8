#!/usr/bin/env bash
# The commands that made the table of models: give the names of the rows that you want, or none for all.
# The seed, the dose and the numbers of trials were fixed before any of these ran.
set -euo pipefail
cd "$(dirname "$0")"

audited=(smollm2-135m-reporter smollm2-135m-size smollm2-135m smollm2-360m)
impostors=(smollm2-135m-salience smollm2-135m-tone smollm2-135m-anomaly)
larger=(allenai/OLMo-2-0425-1B-Instruct smollm2-1.7b ibm-granite/granite-3.3-2b-instruct HuggingFaceTB/SmolLM3-3B)
every=("${audited[0]}" "${impostors[@]}" "${audited[@]:1}" "${larger[@]}")
fixed=(--seed 15 --strength 0.2)
reversal=main,negated,crossed,stated,stated-negated,stated-crossed,clean-main,clean-negated,clean-crossed

for model in "${@:-${every[@]}}"; do
    folder=$(basename "$model")
    if [[ " ${audited[*]} " == *" $model "* ]]; then
        selfprobe audit --model "$model" "${fixed[@]}" --trials 40 -o "$folder"
        rm "$folder/report.html"
        continue
    fi
    size=(--trials 80 --dtype bfloat16)
    [[ " ${impostors[*]} " == *" $model "* ]] && size=(--trials 40)
    run=(selfprobe run localize --model "$model" "${fixed[@]}" "${size[@]}")
    "${run[@]}" --condition controls -o "$folder/localize.nc"
    "${run[@]}" --condition "$reversal" --set same_sentence=false -o "$folder/different.nc"
done

if (($# == 0)); then
    selfprobe report --overwrite "${every[@]##*/}" -o table.md
fi
