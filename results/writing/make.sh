#!/usr/bin/env bash
# The commands that made the results of docs/writing.md.
set -euo pipefail
cd "$(dirname "$0")"

# With their directions these three cubes take 14 MB, so only their figures and those figures' numbers are kept.
selfprobe run modulate --model smollm2-135m,smollm2-360m,smollm2-1.7b -o modulate.nc
selfprobe plot --overwrite modulate.nc --csv modulate.csv -o modulate.svg
rm modulate.nc

for name in disown origin; do
    selfprobe run "$name" --model smollm2-1.7b -o "$name.nc"
    selfprobe plot --overwrite "$name.nc" --kind conditions --csv "$name.csv" -o "$name.svg"
    rm "$name.nc"
done

selfprobe run localize --model ibm-granite/granite-3.3-2b-instruct --strength 0.2 --trials 40 --set record=copy -o copy.nc
