description: "Report the edit under either polarity, name its kind, tell it from typos, and be even on neutral questions"
model: smollm2-135m
frame: [bare, announced]
strength: "0.1:0.4:0.05"
runs:
  localize:
    protocol: localize
    condition: [main, negated, coin, nonsense, preference, triad, stated, stated-negated]
    perturbation: [dropout, noise]
    same_sentence: [true, false]
  classify:
    protocol: kinds.py
    condition: all
    strength: "0.15:0.4:0.05"
    glosses: [true, false]
