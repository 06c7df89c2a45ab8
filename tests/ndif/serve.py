"""Runs Redis, an S3 store, Ray and the NDIF API. Started by ./stack as PID 1 of
its own namespaces, so the kernel ends every service when this process exits."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

RUN = Path(sys.argv[1])
LOOPBACK = "127.0.0.1"
GIB = 1 << 30

os.environ.update(
    NDIF_REDIS_URL=f"redis://{LOOPBACK}:6379",
    NDIF_OBJECT_STORE_URL=f"http://{LOOPBACK}:9000",
    NDIF_RAY_ADDRESS=f"ray://{LOOPBACK}:10001",
    NDIF_MODEL_IMPORT_PATH="ndif_cpu.Model",
    NDIF_CONTROLLER_IMPORT_PATH="ndif_cpu.Controller",
    NDIF_AUTOSCALING_MAX_REPLICAS="1",
    # Every model counts as 3 GiB of the pretend GPU, so a third evicts one, and processes do not pile up.
    NDIF_DEFAULT_PADDING_BIAS=str(3 * GIB),
    NDIF_MINIMUM_DEPLOYMENT_TIME_SECONDS="0",
    NDIF_STATUS_TTL_S="1",  # so that a model is listed as soon as it is deployed
    NDIF_LOKI_URL="",
    NDIF_INFLUX_URL="",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_AUTH_MODE="token",
    RAY_AUTH_TOKEN=secrets.token_hex(32),  # lives only as long as this cluster
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Linux too: use loopback, skip route discovery
    RAY_enable_metrics_collection="0",
    RAY_prestart_worker_first_driver="0",
    RAY_enable_worker_prestart="0",
    GRPC_ENABLE_FORK_SUPPORT="0",
    GLOO_SOCKET_IFNAME="lo",
)
os.environ.setdefault("NDIF_SANDBOX_POOL_SIZE", "1" if os.environ.get("STACK_SANDBOX") == "1" else "0")


def launch(name, *command, **env):
    with open(RUN / f"{name}.log", "w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, cwd=RUN, env=os.environ | env)


def start_ray():
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class Head(Node):
        def start_api_server(self, **_):
            """Skipped: even with the dashboard off, this starts the usage-stats
            module, which looks for cloud metadata services."""

    params = RayParams(
        node_ip_address=LOOPBACK,
        node_name=LOOPBACK,
        gcs_server_port=6385,
        ray_client_server_port=10001,
        num_cpus=4,  # scheduling slots, not cores
        num_gpus=1,  # pretend: NDIF places models only on nodes that list a GPU
        resources={"head": 10, "cuda_memory_bytes": 8 * GIB, "cpu_memory_bytes": 8 * GIB},
        object_store_memory=GIB // 2,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        temp_dir=str(RUN / "ray"),
    )
    return Head(params, head=True, shutdown_at_exit=False, spawn_reaper=False)


def connected():
    try:
        return urllib.request.urlopen(os.environ["NDIF_HOST"] + "/connected", timeout=2).status == 200
    except OSError:
        return False


def leave(*_):
    # NDIF's sandbox runners leave their socket files behind when killed.
    for connection in psutil.net_connections("unix"):
        if connection.laddr.startswith("/tmp/sbx-"):
            Path(connection.laddr).unlink(missing_ok=True)
    os._exit(0)


def main():
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("serve.py only runs in the private namespaces made by ./stack run")
    signal.signal(signal.SIGTERM, leave)
    python = sys.executable
    services = [
        launch("redis", "redis-server", "--bind", LOOPBACK, "--save", ""),
        launch("s3", python, "-m", "moto.server", "-H", LOOPBACK, "-p", "9000"),
    ]
    head = start_ray()
    controller = launch(
        "controller",
        python,
        "-m",
        "ndif.services.ray.deployments.controller.controller",
        RAY_ADDRESS=head.address,
    )
    # nnsight adds .save to every object, which breaks anyio and so any upload over 1 MiB.
    api_config = RUN / "api-nnsight.yaml"
    api_config.write_text("APP: {PYMOUNT: false}\n")
    services.append(
        launch(
            "api",
            python,
            "-m",
            "gunicorn",
            "--config",
            "python:ndif.services.api.gunicorn_conf",
            "--bind",
            f"{LOOPBACK}:8001",
            "ndif.services.api.app:app",
            NNSIGHT_CONFIG=str(api_config),
        )
    )
    while all(s.poll() is None for s in services) and controller.poll() in (None, 0):
        if not (RUN / "ready").exists() and connected():
            (RUN / "ready").touch()
        time.sleep(0.5)
    sys.exit("a service exited; see the logs beside this one")


main()
