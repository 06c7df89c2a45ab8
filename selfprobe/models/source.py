"""A model's name resolved to its config, tokenizer and edit sites. No weights are loaded here."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors, hf_hub_download
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from selfprobe.design.model_names import SHORT_NAMES
from selfprobe.design.values import as_list
from selfprobe.errors import InputError, first_line, unknown
from selfprobe.hashing import digest
from selfprobe.models.sites import Layout, layout

_WEIGHTS = (".safetensors", ".bin")
_ADAPTER = "adapter_config.json"


@dataclass(frozen=True)
class Place:
    """A local folder or a Hub repository. `revision` is as typed, and `commit` is what it meant."""

    name: str
    revision: str | None
    commit: str | None
    config_file: Path

    def fingerprint(self) -> str:
        """The commit, or for a folder a hash of its weights, config, tokenizer and template."""
        if self.commit:
            return self.commit
        kept = (*_WEIGHTS, ".jinja", "config.json", "tokenizer.json")
        files = sorted(path for path in self.config_file.parent.iterdir() if path.name.endswith(kept))
        with ThreadPoolExecutor() as threads:
            return "files:" + digest(list(threads.map(_file_hash, files)))


@dataclass(frozen=True)
class Source:
    """A model, as far as it can be known without its weights."""

    label: str
    tokenizer: Any
    layout: Layout
    commit: str
    parameters: int
    stops: list[int]
    """The tokens that end a completion."""
    place: Place | None = None
    adapter: Place | None = None
    config: Any = None
    loaded: Any = None
    """The nnsight model, if the user passed one."""


def resolve(model: Any, trust_remote_code: bool, needs_weights: bool) -> Source:
    if not isinstance(model, str):
        return _from_loaded(model)
    place, adapter = _locate(model, needs_weights), None
    try:
        if place.config_file.name == _ADAPTER:
            if find_spec("peft") is None:
                raise InputError(f'{model} is a PEFT adapter. Run `pip install ".[peft]"` in the checkout.')
            adapter, settings = place, json.loads(place.config_file.read_text(encoding="utf-8"))
            base = str(settings.get("base_model_name_or_path"))
            place = _locate(f"{base}@{settings['revision']}" if settings.get("revision") else base, needs_weights)
        # An explicit False also stops transformers from asking on the terminal.
        trust = {"trust_remote_code": bool(trust_remote_code)}
        config = AutoConfig.from_pretrained(place.name, revision=place.commit, **trust)
        words = adapter if adapter and _file(adapter, "tokenizer_config.json") else place
        tokenizer = AutoTokenizer.from_pretrained(words.name, revision=words.commit, config=config, **trust)
        with torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(config, attn_implementation=attention(config), **trust)
    except InputError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{model} needs to run code from its repository. If you have read and trust that code, "
                "pass --trust-remote-code."
            ) from None
        raise InputError(f"Cannot read {model} as a causal language model: {first_line(error)}") from error
    return Source(
        label=model,
        tokenizer=tokenizer,
        layout=layout(skeleton, model),
        commit="+".join(one.fingerprint() for one in (place, adapter) if one),
        parameters=sum(parameter.numel() for parameter in skeleton.parameters()),
        stops=_stops(tokenizer, config.get_text_config(), _generation_config(place)),
        place=place,
        adapter=adapter,
        config=config,
    )


def attention(config: Any) -> str | None:
    """The attention code to ask for, or None for the default. Only the eager one caps Gemma 2's scores."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None


def _generation_config(place: Place) -> Any:
    found = _file(place, "generation_config.json")
    return GenerationConfig.from_pretrained(place.name, revision=place.commit) if found else None


def _stops(*holders: Any) -> list[int]:
    found = (getattr(holder, "eos_token_id", None) for holder in holders)
    return list(dict.fromkeys(token for one in found if one is not None for token in as_list(one)))


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file(place: Place, name: str) -> bool:
    if place.commit is None:
        return (place.config_file.parent / name).exists()
    try:
        hf_hub_download(place.name, name, revision=place.commit)
    except errors.EntryNotFoundError:
        return False
    return True


def _locate(model: str, needs_weights: bool) -> Place:
    folder = Path(os.path.expanduser(model))
    if os.path.isdir(folder):
        found = [folder / name for name in (_ADAPTER, "config.json") if (folder / name).is_file()]
        if found and (not needs_weights or any(path.suffix in _WEIGHTS for path in folder.iterdir())):
            return Place(str(folder), None, None, found[0])
        # A folder that merely shares a short name, such as an output folder called gpt2, hides nothing.
        if model not in SHORT_NAMES:
            missing = "weights" if found else "config.json"
            raise InputError(f"The folder {model} has no {missing}. Give one written by save_pretrained.")
    name, _, revision = model.partition("@")
    name = SHORT_NAMES.get(name, name)
    try:
        try:
            path = Path(hf_hub_download(name, "config.json", revision=revision or None))
        except errors.EntryNotFoundError:
            path = Path(hf_hub_download(name, _ADAPTER, revision=revision or None))
    except errors.GatedRepoError:
        raise InputError(
            f"{name} is gated, and even a remote run needs its tokenizer. Ask for access at "
            f"https://huggingface.co/{name}, then run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{name} has no revision {revision!r}. Name a branch, tag or commit.") from None
    except (errors.HFValidationError, errors.EntryNotFoundError, OSError) as error:
        if "/" not in name:
            raise unknown("model", model, SHORT_NAMES, ", or a Hub id (owner/name), or a folder") from None
        raise InputError(
            f"Unknown model {model!r}: it is not a folder, not in the cache, and the Hugging Face Hub did "
            f"not serve it ({type(error).__name__}). Check the spelling and the network, and for a "
            "private or gated model run `hf auth login`."
        ) from None
    return Place(name, revision or None, path.parent.name, path)


def _from_loaded(model: Any) -> Source:
    module, tokenizer = getattr(model, "_module", None), getattr(model, "tokenizer", None)
    if module is None or tokenizer is None:
        raise InputError(
            f"model must be a name, a folder or an nnsight model with a tokenizer, not a "
            f'{type(model).__name__}. Use nnsight.TransformersModel(model, tokenizer=..., task="text-generation").'
        )
    label = model.repo_id or type(module).__name__
    if model.dispatched:
        commit = "memory:" + digest(_state(model), tokenizer.chat_template)
    else:
        commit = _locate(f"{label}@{model.revision}" if model.revision else label, False).fingerprint()
    parameters = sum(parameter.numel() for parameter in module.parameters())
    return Source(
        label,
        tokenizer,
        layout(module, label),
        commit,
        parameters,
        _stops(tokenizer, module.config.get_text_config(), module.generation_config),
        loaded=model,
    )


def _state(model: Any) -> list[object]:
    """What decides a loaded model's output: its weights, its config, its adapters' switches, and its hooks."""
    module = model._module
    config = {key: value for key, value in module.config.to_dict().items() if not key.endswith("_version")}
    switches = [
        [getattr(one, name, None) for name in ("_disable_adapters", "_active_adapter", "merged_adapters", "scaling")]
        + [len(one._forward_hooks), len(one._forward_pre_hooks)]
        for one in module.modules()
    ]
    return [[_checksum(one) for one in module.parameters()], config, switches, len(model._edits)]


def _checksum(parameter: torch.Tensor) -> str:
    """A hash of exact sums of the bits along each axis. Any edit moves one, and it runs where the weights are."""
    if parameter.is_meta:
        return ""
    bits = parameter.detach().view({1: torch.int8, 2: torch.int16, 4: torch.int32}.get(parameter.itemsize, torch.int64))
    bits = bits.reshape(-1, bits.shape[-1] if bits.dim() else 1)
    sums = torch.cat([bits.sum(axis, dtype=bits.dtype) for axis in (0, 1)])
    return hashlib.sha256(sums.cpu().numpy().tobytes()).hexdigest()
