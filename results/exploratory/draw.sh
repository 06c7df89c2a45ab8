#!/usr/bin/env bash
# The commands that draw the exploratory figures of docs/findings.md. They need no model.
set -euo pipefail
cd "$(dirname "$0")"

draw=(selfprobe plot --overwrite --title "")

"${draw[@]}" doses.nc --x strength --hue condition --rename strength=dropout \
    --rename main="Which was damaged?" --rename negated="Which is intact?" --size 4.6x2.6 -o doses.svg
"${draw[@]}" layers.nc --y layer --rename layer="edited layers" --size 4.6x2.6 -o layers.svg
"${draw[@]}" thinking.nc --y think --rename think="tokens of thought" --size 4.6x1.8 -o thinking.svg
"${draw[@]}" corrupted.nc --check differs_from_corrupted_text -o corrupted.svg
