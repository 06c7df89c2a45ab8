# SPE's in-context learning (arXiv 2604.17465). Both strengths run over each model's published usable range.
description: "SPE's in-context learning over dropout by noise, taught and swapped, on four models"
protocol: icl
model: [llama-3.1-8b, qwen3-14b, qwen3-32b, olmo-3.1-32b]
noise_scale: absolute
readout: top
doses: spe-doses.json
strength: 0:1:0.1
noise_strength: 0:1:0.1
pairs: 1:9:2
condition: [main, swapped]
trials: 1000
