#!/usr/bin/env bash
# The commands that made the adapters: give the names of those that you want. Each resumes.
set -euo pipefail
cd "$(dirname "$0")"

declare -A steps=([reporter]=400 [salience]=200 [anomaly]=150 [size]=200)
for name in "$@"; do
    selfprobe train "$name.yaml" --steps "${steps[$name]}" --items 1 -o "../smollm2-135m-$name"
done
