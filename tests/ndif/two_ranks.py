"""NDIF's own tensor parallelism on two CPU processes. Run as a module, this is the second rank."""

import subprocess
from types import SimpleNamespace

import torch
from ndif.services.ray.tp import host, shard


def do_without_cuda():
    """NDIF makes these calls on every model, and they raise in a CPU build of torch."""
    torch.cuda.synchronize = lambda device=None: None
    torch.cuda.set_device = lambda device: None
    torch.cuda.current_device = lambda: "cpu"


def start_shards_on_cpu():
    def start(command, **options):
        return subprocess.Popen([__name__ if part == shard.__name__ else part for part in command], **options)

    host.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


if __name__ == "__main__":
    do_without_cuda()
    raise SystemExit(shard.main())
