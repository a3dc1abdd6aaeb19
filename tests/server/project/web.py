"""The project's own routes, middleware and lifespan."""

import asyncio
from contextlib import asynccontextmanager

from factories import CALLS, CLIENT, SHARED
from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse


@asynccontextmanager
async def lifespan(app):
    SHARED["loop"] = asyncio.get_running_loop()
    yield {"graphs": await CLIENT.assistants.count()}


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-stamp"] = "project"
    return response


@app.get("/hello")
async def hello(request: Request):
    return {"user": request.user.identity, "graphs": request.state.graphs}


@app.post("/calls")
def take_calls():
    taken, CALLS[:] = CALLS[:], []
    return taken


@app.get("/make-thread")
async def make_thread():
    reply = await CLIENT.http.client.post("/threads", json={})
    return reply.status_code


@app.get("/metrics")
def own_metrics():
    return "the project's"


app.mount("/", PlainTextResponse("front end"))
