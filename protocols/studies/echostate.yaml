# The grid of EchoState (guynutman/echo-state), with selfprobe's own sentences and prompts.
description: "EchoState's grid: six models, three concepts, two prompts, three strengths"
protocol: steer
task: report
model: [distilgpt2, gpt2, gpt2-medium, gpt-neo-125m, pythia-410m, qwen2.5-0.5b]
concept: [positive_affect, uncertainty, self_reference]
condition: [concept, random]
layer: 50%
strength: [0.25, 0.5, 1.0]
strength_unit: echostate
trials: 2
