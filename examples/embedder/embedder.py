"""Sentence embeddings on CPU. POST text to /embed, and read one line of JSON for each line that is not blank."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from tokenizers import Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that a replica that starts later gives the same vectors as the others.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MAX_TOKENS = 256  # The rest of a longer line is ignored.
MAX_BYTES = 2**20


def model_file(name: str) -> str:
    if not (folder := os.environ.get("MODEL_DIR")):
        return hf_hub_download(REPOSITORY, name, revision=REVISION)
    if not (path := Path(folder, name)).is_file():
        raise FileNotFoundError(f"MODEL_DIR has no {path}. Copy it from {REPOSITORY}, or unset MODEL_DIR to download.")
    return str(path)


class Model:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(model_file("tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # By default it takes every core of the node, whatever the pod's share.
        self._session = onnxruntime.InferenceSession(model_file("onnx/model.onnx"), options, ["CPUExecutionProvider"])

    def embed(self, text: str) -> list[float]:
        """384 numbers, scaled so that the dot product of two embeddings is their cosine similarity."""
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(["last_hidden_state"], inputs)[0][0].mean(axis=0)
        return [float(each) for each in mean / np.linalg.norm(mean)]


@serve.deployment
class Embedder:
    def __init__(self) -> None:
        self._model = Model()
        self._version = os.environ["VERSION"]

    async def embed(self, text: str) -> dict[str, object]:
        """Other applications can call this through a handle."""
        return {"version": self._version, "embedding": await asyncio.to_thread(self._model.embed, text)}

    async def __call__(self, request: Request) -> Response:
        if request.method != "POST":
            return PlainTextResponse("POST text, with one sentence on each line.\n", 405, {"Allow": "POST"})
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                return PlainTextResponse(f"The body is over {MAX_BYTES} bytes. Send it in parts.\n", 413)
        try:
            text = body.decode()
        except UnicodeDecodeError as error:
            return PlainTextResponse(f"The body is not UTF-8, from byte {error.start}.\n", 400)
        return StreamingResponse(self._answers(text), media_type="application/x-ndjson")

    async def _answers(self, text: str) -> AsyncIterator[str]:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield json.dumps({"line": number, **await self.embed(line)}) + "\n"


app = Embedder.bind()  # type: ignore[attr-defined]
