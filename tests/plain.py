"""The reference: one trial at a time, forward hooks, full logits. It shares no code with selfprobe."""

import torch

_NORMED = ("model.layers", "post_attention_layernorm", "post_feedforward_layernorm")
_USUAL = ("model.layers", "self_attn", "mlp")
_PATHS = {
    "gemma2": _NORMED,
    "gemma3_text": _NORMED,
    "gemma3": ("model.language_model.layers", *_NORMED[1:]),
    "olmo2": _NORMED,
    "olmo3": _NORMED,
    "gpt2": ("transformer.h", "attn", "mlp"),
    "gpt_neo": ("transformer.h", "attn", "mlp"),
    "gptj": ("transformer.h", "attn", "mlp"),
    "falcon": ("transformer.h", "self_attention", "mlp"),
    "gpt_neox": ("gpt_neox.layers", "attention", "mlp"),
    "lfm2": ("model.layers", "self_attn|conv", "feed_forward"),
}
_INNER = {
    "gpt2": ("attn.c_proj", "mlp.c_proj"),
    "gpt_neo": ("attn.attention.out_proj", "mlp.c_proj"),
    "gpt_neox": ("attention.dense", "mlp.dense_4h_to_h"),
}


def logprobs(module, trial, strength, layers=None, site="both"):
    """Log-probabilities [tokens, vocabulary] with every edited span multiplied by 1 - strength."""
    family = module.config.model_type
    stack, attention, mlp = _PATHS.get(family, _USUAL)
    attn_inner, mlp_inner = _INNER.get(family, ("self_attn.o_proj", "mlp.down_proj"))
    blocks = module.get_submodule(stack)
    factor = torch.ones(len(trial["token_ids"]), 1)
    for span in trial["spans"]:
        if span["perturbation"]:
            factor[span["start"] : span["stop"]] = 1 - strength * span["factor"]

    def on_output(_module, _args, output):
        return (output[0] * factor, *output[1:]) if isinstance(output, tuple) else output * factor

    def on_input(_module, args):
        return (args[0] * factor, *args[1:])

    outputs = {"both": [attention, mlp], "aiayn": [attention, mlp], "attn": [attention], "mlp": [mlp], "residual": [""]}
    inputs = {"aiayn": [attn_inner, mlp_inner], "attn-inner": [attn_inner], "mlp-inner": [mlp_inner]}
    hooks = []
    for layer in range(len(blocks)) if layers is None else layers:
        named = dict(blocks[layer].named_modules())
        for names in outputs.get(site, []):
            hooks += [named[name].register_forward_hook(on_output) for name in names.split("|") if name in named]
        hooks += [named[name].register_forward_pre_hook(on_input) for name in inputs.get(site, [])]
        if layer == 0 and site in ("aiayn", "embedding"):
            hooks.append(blocks[0].register_forward_pre_hook(on_input))
    try:
        with torch.no_grad():
            return module(torch.tensor([trial["token_ids"]])).logits[0].float().log_softmax(-1)
    finally:
        for hook in hooks:
            hook.remove()


def option_logprobs(module, trials, strength, layers=None, site="both"):
    rows = [logprobs(module, one, strength, layers, site)[-1, one["option_token_ids"]] for one in trials]
    return torch.stack(rows).numpy()
