"""The remote client against a stand-in on loopback, which can fail as a real server does only rarely."""

import io
import json
import re
import subprocess
import sys
import threading
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import nnsight
import pytest
import torch
import zstandard
from nnsight.schema.request import RequestModel
from numpy.testing import assert_allclose

import selfprobe
import tiny
from selfprobe.engine import jobs, remote
from selfprobe.engine.job import run_job

KEY = "a-secret-key-0123"
NAME = "selfprobe/tiny-llama"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_GET(self):
        kind, _, name = self.path[1:].partition("/")
        found = {
            "connected": {"status": "connected"},
            "status": {"deployments": {"a": {"repo_id": "other/model", "deployment_level": "HOT"}}},
            "response": self.server.responses.get(name),
            "result": self.server.results.get(name),
        }[kind]
        self.reply(200 if found else 404, found)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers.get("ndif-api-key") != KEY:
            return self.reply(400, {"detail": f"Invalid API key format: '{self.headers.get('ndif-api-key')}'."})
        form = BytesParser().parsebytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
        if not form.is_multipart():
            return self.reply(422, {"detail": "no blob"})
        blob = form.get_payload()[1].get_payload(decode=True)
        tracer = RequestModel.deserialize(blob, server.model._remoteable_persistent_objects(), compress=True)
        job, name = tracer.info.frame.f_locals["job"], str(len(server.jobs))
        server.jobs.append(job)
        fault = server.fault(job, len(server.jobs)) if "batches" in job else server.proof_fault
        if fault == "busy":
            return self.reply(503, {"detail": "Service temporarily unavailable"})
        if fault in (404, 413):
            return self.reply(fault, {"detail": "no"})
        if fault == "login page":
            return self.reply(200, b"<html>")
        if fault == "stuck":
            server.responses[name] = {"id": name, "status": "QUEUED"}
        elif fault not in (None, "lost", "expired", "damaged"):
            server.responses[name] = {"id": name, "status": "ERROR", "description": fault}
        elif fault != "lost":
            server.responses[name] = {"id": name, "status": "COMPLETED", "data": f"{server.url}/result/{name}"}
        if fault == "damaged":
            server.results[name] = b"half a result"
        if fault is None:
            saved = io.BytesIO()
            torch.save({"result": run_job(server.model, job)}, saved)
            server.results[name] = zstandard.compress(saved.getvalue())
        return self.reply(200, {"id": name, "status": "RECEIVED"})


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    tiny.publish(NAME, tiny.build("llama"), cache)
    return cache


@pytest.fixture
def server(hub, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.jobs, server.responses, server.results = f"http://127.0.0.1:{server.server_port}", [], {}, {}
    server.fault, server.proof_fault = lambda job, number: None, None
    server.model = nnsight.TransformersModel(
        tiny.build("llama"), tokenizer=tiny.tokenizer(), task="text-generation", device="cpu"
    )
    monkeypatch.setattr(nnsight.CONFIG.API, "HOST", server.url)
    monkeypatch.setattr(nnsight.CONFIG.API, "APIKEY", KEY)
    monkeypatch.setattr(jobs, "JOB_TOKENS", 3000)
    monkeypatch.setattr(remote, "POLL_SECONDS", (0.001, 0.001))
    monkeypatch.setattr(remote, "UNKNOWN_SECONDS", 0.01)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def run(**options):
    return selfprobe.run("localize", model=NAME, trials=40, **({"remote": True} | options))


def passes(job):
    return [len(batch["answers"]) for batch in job.get("batches", [])]


FAULTS = {
    "stuck": lambda job, number: "stuck" if number == 2 else None,
    "login page": lambda job, number: "login page" if number == 2 else None,
    "damaged": lambda job, number: "damaged" if number == 2 else None,
    "too large": lambda job, number: 413 if sum(passes(job)) > 30 else None,
    "busy": lambda job, number: "busy" if number in (2, 3) else None,
    "lost": lambda job, number: "lost" if number == 2 else None,
    "expired": lambda job, number: "expired" if number == 3 else None,
    "evicted": lambda job, number: "Replica was evicted. Please try again later." if number == 2 else None,
    "memory": lambda job, number: "torch.OutOfMemoryError: CUDA" if max(passes(job)) > 3 else None,
    "time": lambda job, number: "Your job exceeded the execution timeout of 5s." if sum(passes(job)) > 9 else None,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_changes_no_reading(server, fault):
    server.fault = FAULTS[fault]
    assert_allclose(run().logprob, run(remote=False).logprob, atol=1e-4)
    assert sum(sum(passes(job)) for job in server.jobs) > 100, "some of the 100 passes were sent again"


def test_a_job_that_reaches_its_deadline_returns_what_it_has(server, monkeypatch):
    monkeypatch.setattr(jobs, "JOB_SECONDS", 0)
    assert_allclose(run().logprob, run(remote=False).logprob, atol=1e-4)
    assert sum(sum(passes(job)) for job in server.jobs) > 100


@pytest.mark.parametrize(
    ("fault", "match"),
    [
        ("lost", "Gave up after 10"),
        (404, "refused a job"),
        ("busy", "has been away"),
        ("OutOfMemoryError", "even one trial"),
        ("KeyError: 'x'", "KeyError"),
    ],
)
def test_retries_are_bounded_and_keep_what_finished(server, monkeypatch, fault, match):
    monkeypatch.setattr(remote, "OUTAGE_SECONDS", 0.01)
    server.fault = lambda job, number: fault if number > 2 else None
    with pytest.raises(selfprobe.RunError, match=match):
        run(out="cube.nc")
    server.fault = lambda job, number: None
    assert_allclose(run(out="cube.nc").logprob, run(remote=False).logprob, atol=1e-4)


def test_jobs_of_an_interrupted_run_are_collected_and_not_sent_again(server):
    def interrupt(done, total, state):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(out="cube.nc", progress=interrupt)
    assert len(server.jobs) >= 3
    assert not any(KEY.encode() in path.read_bytes() for path in Path().iterdir())
    assert_allclose(run(out="cube.nc").logprob, run(remote=False).logprob, atol=1e-4)
    assert sum(sum(passes(job)) for job in server.jobs) == 100
    assert [path.name for path in Path().iterdir()] == ["cube.nc"]


def test_a_server_that_changes_its_dtype_is_noticed(server):
    server.fault = lambda job, number: server.model._module.bfloat16() and None
    with pytest.raises(selfprobe.RunError, match="from float32 to bfloat16"):
        run()


def test_the_cube_has_the_servers_dtype_and_its_host_without_a_password(server, monkeypatch):
    monkeypatch.setattr(nnsight.CONFIG.API, "HOST", server.url.replace("//", "//me:hunter2@"))
    server.model._module.bfloat16()
    cube = run()
    assert (cube.dtype.item(), cube.device.item()) == ("bfloat16", server.url)


@pytest.mark.parametrize(
    ("key", "fault", "match"),
    [
        (None, None, "needs a key.*NDIF_API_KEY"),
        ("a-wrong-secret", None, "did not accept the key.*NDIF_API_KEY"),
        (KEY, f"Could not deploy this model for {KEY}", "cannot serve.*Deployed now: other/model"),
        (KEY, "Client nnsight version 0.8.1 is below the minimum supported 0.9", "newer client"),
    ],
)
def test_each_refusal_has_its_message_and_none_shows_the_key(server, monkeypatch, cli, key, fault, match):
    monkeypatch.setattr(nnsight.CONFIG.API, "APIKEY", key)
    server.proof_fault = fault
    status, out, err = cli("run", "localize", "--remote", "--model", NAME)
    assert status == 2
    assert re.search(match, err)
    assert "secret" not in out + err
    assert not list(Path().iterdir())


def test_a_host_that_is_down(hub, cli):
    status, _, err = cli("run", "localize", "--remote", "--model", NAME)
    assert status == 2
    assert "Cannot reach NDIF at http://127.0.0.1" in err
    status, out, _ = cli("doctor", "--remote", "--model", NAME)
    assert status == 1
    assert "FAILED NDIF host" in out


def test_a_gated_tokenizer_of_the_default_model(server, monkeypatch, cli):
    from huggingface_hub.errors import GatedRepoError

    def gated(*_, **__):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("selfprobe.models.source.hf_hub_download", gated)
    status, _, err = cli("run", "localize", "--remote")
    assert status == 2
    assert "meta-llama/Llama-3.3-70B-Instruct is gated" in err


def test_an_adapters_revision_cannot_run_remotely(server, hub):
    from peft import LoraConfig

    tiny.publish("selfprobe/adapter", LoraConfig(base_model_name_or_path=NAME), hub)
    with pytest.raises(selfprobe.InputError, match="only the main branch"):
        selfprobe.run("localize", model="selfprobe/adapter@" + "1" * 40, remote=True)


def test_a_local_folder_cannot_run_remotely(server, llama):
    with pytest.raises(selfprobe.InputError, match="local folder"):
        selfprobe.run("localize", model=llama, remote=True)


SEVENTY_B = """
import resource, sys, nnsight, selfprobe
from nnsight.intervention.backends.remote import RemoteBackend
from selfprobe.engine import ndif, remote

def post(self, request, blob):
    print(len(blob), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    sys.exit()

RemoteBackend._post = post
ndif.Server.check_host = ndif.Server.check_key = lambda self: None
remote.RemoteRunner.call = lambda *_: {"dtype": "bfloat16", "bad_block": None, "finite": True, "leak": 0, "sharing": 0}
selfprobe.run("localize", model="selfprobe/shape-70b", trials=1000, remote=True)
"""


def test_a_70b_shape_is_planned_and_serialized_in_under_2_gb(hub, monkeypatch):
    shape = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "head_dim": 128}
    tiny.publish(
        "selfprobe/shape-70b",
        tiny.config("llama", num_hidden_layers=80, num_key_value_heads=8, vocab_size=128256, **shape),
        hub,
    )
    monkeypatch.setenv("HF_HUB_CACHE", str(hub))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    # A shell forks the child, so that it does not inherit this process's peak memory.
    Path("client.py").write_text(SEVENTY_B)
    printed = subprocess.run(f'"{sys.executable}" client.py; true', shell=True, capture_output=True, text=True)
    assert printed.stdout, printed.stderr
    sent, peak = map(int, printed.stdout.split())
    assert 10_000 < sent < 10**6
    assert peak < 2 * 10**9
