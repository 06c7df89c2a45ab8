"""PEFT adapters: their base model, their vocabulary, and putting them into a model."""

import json
from typing import Any

from selfprobe.errors import InputError
from selfprobe.models.places import Place, locate


def base_of(adapter: Place, needs_weights: bool) -> Place:
    settings = json.loads(adapter.config_file.read_bytes())
    base = str(settings.get("base_model_name_or_path"))
    return locate(f"{base}@{settings['revision']}" if settings.get("revision") else base, needs_weights)


def vocabulary(adapter: Place, skeleton: Any, name: str) -> int | None:
    """The rows of the embeddings that an adapter has saved, if it has. They may be more than its tokens."""
    from peft.utils import load_peft_weights

    paths = {module: path for path, module in skeleton.named_modules()}
    embeddings, head = skeleton.get_input_embeddings(), skeleton.get_output_embeddings()
    rows = {}
    for key, weight in load_peft_weights(adapter.adapter_folder(), device="cpu").items():
        for path in (paths[embeddings], paths[head]):
            if key.endswith((f".{path}.weight", f".{path}.base_layer.weight")):
                rows[path] = len(weight)
    size = max(rows.values(), default=0)
    unsaved = {paths[embeddings], paths[head]} - rows.keys()
    if unsaved and size > len(embeddings.weight) and head.weight is not embeddings.weight:
        raise InputError(
            f"{name} adds tokens but has no weights for them in {min(unsaved)}, which would be left random. "
            "Save it with that module in modules_to_save, or merge it into its base model."
        )
    return size or None


def attach(module: Any, adapter: Place, name: str) -> None:
    """Put an adapter's layers into a model, in place. One that matched nothing would pass for its base model."""
    from peft import PeftConfig, get_peft_model

    folder = adapter.adapter_folder()
    config = PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning or config.is_adaption_prompt:
        raise InputError(f"{name} learns a prompt, which selfprobe cannot run. Use an adapter such as LoRA.")
    report = get_peft_model(module, config).load_adapter(folder, "default")
    # peft saves a resized module of modules_to_save under its wrapper's names too, and does not read those.
    stray = [key for key in report.unexpected_keys if not {"modules_to_save", "original_module"} & {*key.split(".")}]
    if unplaced := [*stray, *report.missing_keys]:
        raise InputError(f"The weights of {name} do not fit its base model, as at {unplaced[0]}.")
