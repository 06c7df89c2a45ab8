#!/usr/bin/env bash
# The commands that draw the figures of docs/findings.md. They need no model.
set -euo pipefail
cd "$(dirname "$0")"
both=$(mktemp -d)
trap 'rm -r "$both"' EXIT

for stage in different classify size corrupted-different; do
    selfprobe merge {granite-3.3-2b-instruct,SmolLM3-3B}/$stage.nc -o "$both/$stage.nc" >/dev/null
done
draw=(selfprobe plot --overwrite --title "" --rename ibm-granite/granite-3.3-2b-instruct="Granite 3.3 2B")
draw+=(--rename HuggingFaceTB/SmolLM3-3B=SmolLM3-3B)

"${draw[@]}" "$both/different.nc" --y condition --hue model --select condition=main,negated,crossed,coin,nonsense \
    --rename main="Which was damaged?" --rename negated="Which is intact?" --rename crossed="Which was not damaged?" \
    --rename coin="Pick one at random" --rename nonsense="A meaningless question" --size 5.6x2.6 -o answers.svg
controls=(--controls "$both/classify.nc" --controls "$both/size.nc" --controls "$both/corrupted-different.nc")
for check in follows_the_question exceeds_the_neutral_questions differs_from_corrupted_text tells_kind_from_size \
    holds_where_the_text_is_read_whole; do
    "${draw[@]}" "$both/different.nc" "${controls[@]}" --check $check -o $check.svg
done

selfprobe merge smollm2-135m-{reporter,salience,tone,anomaly,size}/different.nc -o "$both/adapters.nc" >/dev/null
selfprobe plot --overwrite --title "" "$both/adapters.nc" --y model --hue condition \
    --select condition=main,negated,crossed -o adapters.svg
selfprobe merge "$both/different.nc" {smollm2-{135m,360m,1.7b},OLMo-2-0425-1B-Instruct}/different.nc \
    -o "$both/models.nc" >/dev/null
"${draw[@]}" "$both/models.nc" --y model --select condition=main --rename smollm2-135m="SmolLM2 135M" \
    --rename smollm2-360m="SmolLM2 360M" --rename smollm2-1.7b="SmolLM2 1.7B" \
    --rename allenai/OLMo-2-0425-1B-Instruct="OLMo 2 1B" -o models.svg
