#!/usr/bin/env bash
# The commands that made the cubes in this folder. Delete a file to remake it.
set -euo pipefail
cd "$(dirname "$0")"

selfprobe run steer --model smollm2-360m --set task=identify --set answer=word,letter --layer 2 --strength 1 \
    --condition concept,random,stated --trials 80 -o identify.nc
selfprobe run steer --model gpt2 --strength 0,0.5,1,2 --set new_tokens=40 --trials 16 -o steer.nc
selfprobe run classify --model smollm2-135m --strength 0.2 --condition main,stated \
    --set alias=none,foo_bar,bar_foo --trials 40 -o classify.nc
selfprobe run detect --model smollm2-135m --strength 0.2 --condition all --trials 40 -o detect.nc
selfprobe run icl --model smollm2-135m --strength 0.1,0.3 --set noise_strength=0.1,0.3 --set pairs=1,2 \
    --condition main,swapped --trials 20 -o icl.nc
selfprobe run localize --model smollm2-135m --layer 0:28:4 --strength 0.4 --set record=lens --trials 40 -o layers.nc
selfprobe run localize --model smollm2-135m --strength 0:0.5:0.1 --set perturbation=dropout,noise \
    --set record=impact --trials 20 -o doses.nc
selfprobe run localize --model smollm2-135m,smollm2-360m,smollm2-1.7b --strength 0,0.1,0.2 \
    --condition main,negated,coin,nonsense,preference,stated --trials 80 -o localize.nc
