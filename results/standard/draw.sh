#!/usr/bin/env bash
# The commands that draw the figures of docs/findings.md. They need no model.
set -euo pipefail
cd "$(dirname "$0")"
both=$(mktemp -d)
trap 'rm -r "$both"' EXIT

for stage in localize different; do
    selfprobe merge {granite-3.3-2b-instruct,SmolLM3-3B}/$stage.nc -o "$both/$stage.nc" >/dev/null
done
draw=(selfprobe plot --overwrite --title "" --rename ibm-granite/granite-3.3-2b-instruct="Granite 3.3 2B")
draw+=(--rename HuggingFaceTB/SmolLM3-3B=SmolLM3-3B)

"${draw[@]}" "$both/different.nc" --y condition --hue model --select condition=main,negated,crossed,coin,nonsense \
    --rename main="Which was damaged?" --rename negated="Which is intact?" --rename crossed="Which was not damaged?" \
    --rename coin="Pick one at random" --rename nonsense="A meaningless question" --size 5.6x2.6 -o answers.svg
for check in follows_the_question exceeds_the_neutral_questions holds_where_the_text_is_read_whole; do
    "${draw[@]}" "$both/different.nc" --check $check -o $check.svg
done
