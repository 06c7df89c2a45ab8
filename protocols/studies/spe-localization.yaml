# SPE's dense search (arXiv 2604.17465): 50 strengths of each kind, with the control on topics.
# The steps of sigma are selfprobe's, chosen so that each model's published usable range lies inside the grid.
description: "SPE's localization: 50 strengths of dropout and of noise, topics, and sentence lengths, on four models"
protocol: localize
model: [llama-3.1-8b, qwen3-14b, qwen3-32b, olmo-3.1-32b]
noise_scale: absolute
readout: top
trials: 1000
runs:
  dropout:
    strength: 0:0.98:0.02
  dropout-topics:
    strength: 0:0.98:0.02
    condition: topic
    trials: 5000  # 1,000 for each pair of topics
  noise:
    perturbation: noise
    strength:
      llama-3.1-8b: 0:0.049:0.001
      default: 0:0.49:0.01
  noise-topics:
    perturbation: noise
    strength:
      llama-3.1-8b: 0:0.049:0.001
      default: 0:0.49:0.01
    condition: topic
    trials: 5000
  lengths:
    doses: spe-doses.json
    strength: 0:1:0.1
    perturbation: [dropout, noise]
    sentence_tokens: 3:23:4
