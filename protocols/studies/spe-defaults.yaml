# The default settings of SPE's three experiments (arXiv 2604.17465), with selfprobe's own wordings and sentences.
description: "SPE's default runs of localize, classify and icl, on Qwen3"
noise_scale: absolute
readout: top
runs:
  localize:
    protocol: localize
    model: qwen3-4b
    strength: 0.1
    sentence_tokens: 9
    trials: 1000
  classify:
    protocol: classify
    model: qwen3-14b
    strength: 0.1
    noise_strength: 0.01
    trials: 1000
  icl:
    protocol: icl
    model: qwen3-32b
    strength: 0.3
    noise_strength: 0.03
    pairs: 2
    trials: 400
