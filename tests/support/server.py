"""The wheel's llama-server, on loopback."""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from patchq_engine import build_info
from patchq_engine.raw import LIB_DIR
from support.device import DEVICE, GPUS

needs_server = pytest.mark.skipif("server" not in build_info().components, reason="needs --with server")

EXACT = ["-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--offline", "--fit", "off"]
EXACT += ["--device", DEVICE, "-ngl", "all"] if GPUS else []
NGRAM = ["--spec-ngram-mod-n-match", "1", "--spec-ngram-mod-n-min", "1", "--spec-ngram-mod-n-max", "8"]
PROMPT = [1, *range(40, 100)]

# The debug log fails a request whose text is not UTF-8, and these models write random bytes.
ASCII_ONLY = {"logit_bias": [[token, False] for token in range(3 + 128, 259)]}

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ngram():
    return ["--spec-type", "ngram-mod", *NGRAM]


def draft_model(model, sampling="greedy"):
    return ["--spec-type", "draft-simple", "-md", model, "--spec-draft-n-max", "8", "--spec-draft-sampling", sampling]


def environment(preload):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    return clean | {"LLAMA_TRACE": "1"} | ({"LD_PRELOAD": str(preload)} if preload else {})


class Server:
    def __init__(self, model, *options, slots=1, n_ctx=512, preload=None):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 - closed by __exit__
        command = [LIB_DIR / "llama-server", "-m", model, "--host", "127.0.0.1", "--port", "0", *EXACT]
        command += ["--parallel", str(slots), "-c", str(n_ctx * slots), "--cache-ram", "0", *options]
        self._process = subprocess.Popen(command, stdout=self._log, stderr=self._log, env=environment(preload))

    def __enter__(self):
        while not (address := re.search(r"listening on (http://127\.0\.0\.1:\d+)", self.log)):
            assert self._process.poll() is None, self.log[-3000:]
            time.sleep(0.02)
        self._url = address[1]
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def complete(self, prompt=PROMPT, **options):
        defaults = {"n_predict": 80, "temperature": 0, "ignore_eos": True, "return_tokens": True, "cache_prompt": False}
        try:
            return self.post("/completion", **{"prompt": prompt} | defaults | options)
        except OSError as error:
            pytest.fail(f"{error}; the server's log ends:\n{self.log[-1500:]}")

    def post(self, path, **body):
        headers = {"Content-Type": "application/json"}
        with _OPENER.open(urllib.request.Request(self._url + path, json.dumps(body).encode(), headers)) as response:
            return json.load(response)

    def complete_at_once(self, prompts, **options):
        with ThreadPoolExecutor(len(prompts)) as pool:
            return list(pool.map(lambda prompt: self.complete(prompt, **options), prompts))
