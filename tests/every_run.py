"""A short run of each kind, for pretend GPUs and real ones."""

SHORT = {"trials": 2, "strength": 0.3, "dtype": "float32"}
BARE = SHORT | {"frame": "bare"}
INJECTED = SHORT | {"concept": "ocean", "condition": "concept", "new_tokens": 3}
EVERY_READING = "lens+span-logprob+impact+activations@1+cosine@1+copy"
RUNS = {
    "edits and readings": ("llama", "localize", BARE | {"layer": "0,2", "site": "aiayn", "record": EVERY_READING}),
    "windows and noise": ("olmo3", "detect", BARE | {"perturbation": "noise"}),
    "unfolded": ("gpt_neo", "localize", BARE | {"think": 2}),
    "a recurrent state": ("qwen3_5_text", "localize", BARE),
    "matched directions": (
        "llama",
        "steer",
        SHORT | {"task": "identify", "condition": "matched", "concept": "ocean,dog"},
    ),
    "greedy replies": ("llama", "steer", INJECTED),
    "sampled replies, ablated": ("llama", "inject", INJECTED | {"ablate": "attn@2", "ablate_to": "mean"}),
    "thinking": ("llama", "localize", BARE | {"think": 3}),
    "interventions": ("llama", "localize", BARE | {"patch": "head@2.1", "project": "mlp@0-2", "project_out": "ocean"}),
}
