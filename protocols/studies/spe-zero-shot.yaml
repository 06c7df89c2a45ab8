# SPE's classification (arXiv 2604.17465). Strength runs over each model's published usable range.
description: "SPE's zero-shot classification over the usable doses, with every alias, on four models"
protocol: classify
model: [llama-3.1-8b, qwen3-14b, qwen3-32b, olmo-3.1-32b]
noise_scale: absolute
readout: top
doses: spe-doses.json
strength: 0:1:0.1
trials: 1000
runs:
  named:
    condition: [main, stated]
  aliases:
    alias: all
