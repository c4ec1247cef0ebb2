"""Gives the load's clients the answers that they expect, each of them from examples/embedder's model."""

import asyncio
import json
import math

from ray import serve
from starlette.responses import StreamingResponse


@serve.deployment(max_ongoing_requests=100, ray_actor_options={"num_cpus": 0})
class Adapter:
    def __init__(self):
        self.embedder = None

    async def embed(self, text):
        if self.embedder is None:  # Not at the start: the two applications are deployed in no order.
            self.embedder = serve.get_app_handle("embedder")
        answer = await self.embedder.embed.remote(text)
        assert len(answer["embedding"]) == 384
        assert math.isclose(math.hypot(*answer["embedding"]), 1, abs_tol=1e-3)
        return {"version": answer["version"]}

    async def ticks(self, seconds):
        for second in range(seconds):
            await asyncio.sleep(1)
            yield json.dumps(await self.embed(f"This is second {second}.")) + "\n"

    async def __call__(self, request):
        if request.url.path.endswith("/stream"):
            return StreamingResponse(self.ticks(int(request.query_params["seconds"])))
        body = (await request.body()).decode()
        return {**await self.embed(body or "Is the model there?"), "body": body}


app = Adapter.bind()
