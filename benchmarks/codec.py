"""Times the socket of NDIF's sandbox on tensors of several sizes. Batch and job sizes are chosen from this.

$STACK_HOME/env/bin/python benchmarks/codec.py
"""

import multiprocessing
import socket
import time

import torch
from ndif.services.ray.sandbox.protocol import Channel

WIDTH = 8192


def echo(end: socket.socket) -> None:
    channel = Channel(end)
    while (tensor := channel.recv()) is not None:
        channel.send(tensor)


def main() -> None:
    near, far = socket.socketpair()
    multiprocessing.Process(target=echo, args=(far,)).start()
    channel = Channel(near)
    print("| Tokens of a 70B model | MB | MB/s |\n|---|---|---|")
    for tokens in (1, 16, 128, 512, 2048):
        tensor, rounds = torch.zeros(1, tokens, WIDTH, dtype=torch.bfloat16), max(8, min(200, 8192 // tokens))
        start = time.perf_counter()
        for _ in range(rounds):
            channel.send(tensor)
            channel.recv()
        rate = 2 * rounds * tensor.nbytes / (time.perf_counter() - start)
        print(f"| {tokens:,} | {tensor.nbytes / 1e6:.2g} | {rate / 1e6:.0f} |")
    channel.send(None)


if __name__ == "__main__":
    main()
