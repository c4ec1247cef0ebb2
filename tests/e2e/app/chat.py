"""A second app, for what is not plain HTTP: a WebSocket, and the gRPC service that Ray ships as an example."""

import asyncio
import os

from fastapi import FastAPI, WebSocket
from ray import serve
from ray.serve.generated import serve_pb2

api = FastAPI()


@serve.deployment(ray_actor_options={"num_cpus": 0})
@serve.ingress(api)
class Chat:
    @api.websocket("/")
    async def talk(self, socket: WebSocket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(f"{os.environ['VERSION']} heard {text}")

    def Method1(self, request):  # noqa: N802
        if os.environ.get("BROKEN_GRPC"):
            raise RuntimeError("the chat is broken")
        return serve_pb2.UserDefinedResponse(greeting=f"{os.environ['VERSION']} heard {request.name}")

    async def Streaming(self, request):  # noqa: N802
        for _ in range(request.num):
            await asyncio.sleep(1)
            yield self.Method1(request)


app = Chat.bind()
