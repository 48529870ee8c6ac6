"""The tuned engines, from the folder that `setup.sh` fills. Each gets our prompt's very tokens."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from helpers.gguf_writer import write_gguf
from peers.convert import as_llama, grammar_of
from tenacity import Retrying, stop_after_delay, wait_fixed

SLOTS = 32


def start_worker(home, script, *arguments):
    command = [Path(home, "venv/bin/python"), Path(__file__).with_name(script), *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask_worker(process, job):
    print(json.dumps(job), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


class Engine:
    def __init__(self, home, backend, weights):
        self._chat, self._vocabulary = backend.engine.chat, backend.engine.vocabulary
        self._home, self._weights = Path(home).resolve(), weights
        self._model = as_llama(backend.files.folder, self._home / backend.files.name)
        self._process = self._start()

    def answer(self, batch):
        prompts = list(map(self._chat.encode, batch))
        grammar = batch[0].contract and grammar_of(batch[0].contract)
        answers, eos = self._generate(prompts, grammar, batch[0].token_limit), self._vocabulary.eos
        return [self._vocabulary.decode([t for t in each if t not in eos]) for each in answers]

    def close(self):
        self._process.kill()
        self._process.communicate()


class OpenVino(Engine):
    """Continuous batching with a prefix cache. `weights` is fp32 or int8."""

    def _start(self):
        programs, folder = self._home / "venv/bin", f"{self._model}-{self._weights}"
        if not Path(folder).exists():
            export = [programs / "optimum-cli", "export", "openvino", "--model", self._model]
            export += ["--task", "text-generation-with-past", "--weight-format", self._weights]
            subprocess.run([*export, folder], check=True)
        return start_worker(self._home, "openvino_worker.py", folder, self._weights)

    def _generate(self, prompts, grammar, limit):
        job = {"prompts": prompts, "grammar": grammar, "limit": limit}
        return ask_worker(self._process, job | {"eos": sorted(self._vocabulary.eos)})


class LlamaCpp(Engine):
    """Many slots over one prompt cache. `weights` is F32 or Q8_0."""

    def _start(self):
        if not (gguf := Path(f"{self._model}-{self._weights}.gguf")).exists():
            write_gguf(str(self._model), gguf, self._weights)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        self._url, cache = f"http://127.0.0.1:{port}", "f32" if self._weights == "F32" else "f16"
        options = f"--host 127.0.0.1 --port {port} -np {SLOTS} -c {2048 * SLOTS} -fa off"
        options += f" -t {os.cpu_count()} -ctk {cache} -ctv {cache} --cache-ram 0 --log-disable"
        server = self._home / "llama/bin/llama-server"
        process = subprocess.Popen([server, "-m", gguf, *options.split()])
        Retrying(wait=wait_fixed(0.2), stop=stop_after_delay(120))(self._ask, "GET", "health")
        return process

    def _generate(self, prompts, grammar, limit):
        body = {"n_predict": limit, "temperature": 0, "cache_prompt": True, "return_tokens": True}
        body |= {"grammar": grammar or "", "samplers": ["top_k"], "top_k": 1}

        def complete(prompt):
            return self._ask("POST", "completion", body | {"prompt": prompt})["tokens"]

        with ThreadPoolExecutor(SLOTS) as pool:
            return list(pool.map(complete, prompts))

    def _ask(self, method, path, body=None):
        with requests.Session() as session:
            session.trust_env = False
            reply = session.request(method, f"{self._url}/{path}", json=body)
        reply.raise_for_status()
        return reply.json()
