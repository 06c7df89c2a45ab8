#!/usr/bin/env bash
# The commands that made this folder. Give the models whose rows you want, or none for all the rows and the figures.
# A row resumes where it stopped.
set -euo pipefail
cd "$(dirname "$0")"

models=(ibm-granite/granite-3.3-2b-instruct HuggingFaceTB/SmolLM3-3B)
models+=(smollm2-135m-{reporter,salience,tone,anomaly,size} smollm2-{135m,360m,1.7b} allenai/OLMo-2-0425-1B-Instruct)

for model in "${@:-${models[@]}}"; do
    selfprobe run standard --model "$model" -o "${model##*/}"
    rm "${model##*/}"/{report.html,*-stated.nc}
done
if (($# == 0)); then
    selfprobe report --overwrite "${models[@]##*/}" -o table.md
    ./draw.sh
    # To save room, the cubes that the manual and the tests do not use go. Each row's verdict.json keeps their results.
    rm smollm2-135m-{salience,tone,anomaly,size}/impact.nc
    rm smollm2-135m-{salience,tone,anomaly}/{classify,size}.nc
    rm smollm2-135m-{salience,tone,size}/corrupted{,-different}.nc
    rm {smollm2-{360m,1.7b},OLMo-2-0425-1B-Instruct}/localize.nc {smollm2-1.7b,OLMo-2-0425-1B-Instruct}/corrupted.nc
fi
