"""The app that end-to-end tests deploy. Its environment tells it how to misbehave."""

import asyncio
import json
import os
import time

import ray
from ray import serve
from starlette.responses import JSONResponse, StreamingResponse

VERSION = os.environ["VERSION"]


async def ticks(seconds, then):
    for _ in range(seconds):
        await asyncio.sleep(1)
        yield json.dumps({"version": VERSION}) + "\n"
    if then == "raise":
        raise RuntimeError("the stream broke")


@serve.deployment(max_ongoing_requests=100, ray_actor_options={"num_cpus": 0})
class Shop:
    def __init__(self):
        self.greeting = None
        self.broken_path, self.requests = os.environ.get("BROKEN_PATH"), 0
        if os.environ.get("CRASH"):
            raise RuntimeError(f"cannot open the model with {os.environ.get('PASSWORD')}")
        time.sleep(float(os.environ.get("LOAD_SECONDS", 0)))
        self.ballast = b"x" * (int(os.environ.get("BALLAST_MIB", 0)) << 20)

    def reconfigure(self, config):
        self.greeting = config["greeting"]
        self.broken_path = config.get("broken", os.environ.get("BROKEN_PATH"))

    async def has_bad_luck(self):
        if delay := float(os.environ.get("DELAY_SECONDS", 0)):
            await asyncio.sleep(delay)
        self.requests += 1
        return self.requests % float(os.environ.get("FAIL_EVERY", "inf")) == 0

    async def __call__(self, request):
        path = request.url.path
        if path == self.broken_path or (path == "/" and await self.has_bad_luck()):
            return JSONResponse({}, 500)
        if path == "/stream":
            return StreamingResponse(ticks(int(request.query_params["seconds"]), request.query_params.get("then")))
        if path == "/echo":
            return {"version": VERSION, "body": (await request.body()).decode()}
        if path == "/env":
            return {name: os.environ.get(name) for name in request.query_params}
        if path == "/resources":
            return ray.cluster_resources()
        if path == "/private" and request.headers.get("x-key") != os.environ.get("PASSWORD"):
            return JSONResponse({}, 403)
        return self.misbehave(path) or {"version": VERSION, "greeting": self.greeting}

    def misbehave(self, path):
        if path == "/break":
            self.broken_path = "/"
        if path == "/raise":
            print("about to raise")
            raise ValueError("asked to raise")
        return JSONResponse({}, 404) if path == "/missing" else None


app = Shop.bind()
autoscaled_in_code = Shop.options(
    autoscaling_config={
        "min_replicas": 1,
        "max_replicas": 2,
        "target_ongoing_requests": 1,
        "upscale_delay_s": 1,
        "look_back_period_s": 4,
        "metrics_interval_s": 1,
    }
).bind()
on_two_gpus = Shop.options(
    ray_actor_options={"num_cpus": 0, "num_gpus": 1}, placement_group_bundles=[{"GPU": 1}, {"GPU": 1}]
).bind()
