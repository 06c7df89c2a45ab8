"""What `selfprobe doctor` reports."""

import platform
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch

from selfprobe.design.model_names import SHORT_NAMES
from selfprobe.design.request import REMOTE_MODEL
from selfprobe.engine.ndif import Server
from selfprobe.errors import InputError
from selfprobe.models import hardware
from selfprobe.models.source import resolve
from selfprobe.survey import versions

Check = dict[str, Any]


def doctor(remote: bool = False, model: str | None = None) -> list[Check]:
    """Checks of this machine, and on request of a model and of NDIF. Each has a `name`, `ok` and `detail`."""
    device = hardware.pick_device("auto")
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    described = [f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus]
    memory = f"{torch.get_num_threads()} threads, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory"
    checks = [
        _check("versions", lambda: f"Python {platform.python_version()}, {versions()}"),
        _check("device", lambda: "; ".join([device, *described, memory])),
        _check("dtype", lambda: hardware.pick_dtype("auto", device, 0)),
    ]
    name = model or (REMOTE_MODEL if remote else None)
    if name:
        checks.append(_check("tokenizer", lambda: _describe(name)))
    return checks + list(_remote_checks(name or "") if remote else ())


def _check(name: str, attempt: Callable[[], str]) -> Check:
    try:
        return {"name": name, "ok": True, "detail": attempt()}
    except InputError as error:
        return {"name": name, "ok": False, "detail": str(error)}


def _describe(model: str) -> str:
    source = resolve(model, trust_remote_code=False, needs_weights=False)
    return f"{model} can be read: {len(source.layout['blocks'])} layers, {source.parameters / 1e9:.2f}B parameters"


def _remote_checks(model: str) -> Iterator[Check]:
    def host() -> str:
        Server().check_host()
        return f"{Server().host} answers"

    def key() -> str:
        Server().check_key()
        return "accepted, or not needed"

    reached = _check("NDIF host", host)
    yield reached
    if reached["ok"]:
        yield _check("NDIF key", key)
        deployed = Server().deployments()
        listed = "\n".join(f"{one.model} ({one.dtype}, {one.state.lower()})" for one in deployed)
        yield _check("deployed", lambda: listed or "none")
        here = SHORT_NAMES.get(model, model) in {one.model for one in deployed}
        yield _check("model", lambda: f"{model} is " + ("deployed" if here else "not deployed; a run will ask for it"))
