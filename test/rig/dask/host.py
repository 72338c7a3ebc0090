"""Runs real Dask schedulers, workers and clients on one event loop, at the word of JSON lines on stdin."""

import asyncio
import gc
import json
import logging
import os
import sys
import time

import dask
from distributed import Client, Scheduler, SchedulerPlugin, Worker, fire_and_forget
from distributed.http.scheduler import api, info
from distributed.http.scheduler.json import CountsJSON

# Workers share this process, so none may judge its memory or sample its stack.
dask.config.set(
    {
        "distributed.worker.profile.enabled": False,
        "distributed.worker.memory.spill": False,
        "distributed.worker.memory.pause": False,
        "distributed.admin.system-monitor.interval": "1h",
        "distributed.admin.system-monitor.gil.enabled": False,
        "distributed.admin.tick.interval": "1h",
        "distributed.comm.timeouts.connect": "90s",
        "temporary-directory": os.getcwd(),
    }
)

gc.set_threshold(100_000)

schedulers, clients, futures, containers = {}, {}, {}, {}


class Ledger(SchedulerPlugin):
    """Who joined and left, as the scheduler saw it."""

    name = "ledger"

    def __init__(self):
        self.entries = []

    def add_worker(self, scheduler, worker):
        self.entries.append({"event": "joined", "address": worker, "at": time.time() * 1000})

    def log_event(self, topic, msg):
        if topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self.entries.append(
                {
                    "event": "left",
                    "address": msg["worker"],
                    "at": time.time() * 1000,
                    "tasks": list(msg["processing-tasks"]),
                    "lost": len(msg["lost-computed-tasks"]) + len(msg["lost-scattered-tasks"]),
                }
            )


def time_requests(handler, event):
    """Enters the moment at which the scheduler turns to each such request."""

    def prepare(self):
        self.server.plugins["ledger"].entries.append({"event": event, "at": time.time() * 1000})

    handler.prepare = prepare


time_requests(info.Workers, "checked")
time_requests(CountsJSON, "checked")
time_requests(api.RetireWorkersHandler, "retiring")


class Counter:
    count = 0

    def add(self):
        self.count += 1
        return self.count


async def task(name, folder, seconds, *_inputs):
    """A coroutine, so that closing its worker ends it as killing a process would. With no time, it awaits a file."""

    def note(what):
        with open(os.path.join(folder, "runs"), "a") as runs:
            runs.write(f"{what} {name}\n")

    note("started")
    try:
        await asyncio.sleep(seconds or 0)
        while seconds is None and not os.path.exists(os.path.join(folder, "finish")):
            await asyncio.sleep(0.2)
    except asyncio.CancelledError:
        note("interrupted")
        raise
    note("finished")
    return name


async def start_scheduler(cluster, ip, routes=None, prefix=""):
    with dask.config.set({"distributed.scheduler.http.routes": routes} if routes else {}):
        scheduler = Scheduler(host=ip, port=0, dashboard_address=f"{ip}:0", http_prefix=prefix, plugins=[Ledger()])
    schedulers[cluster] = await scheduler
    clients[cluster] = await Client(scheduler.address, asynchronous=True, set_as_default=False)
    return {"address": scheduler.address, "httpPort": scheduler.http_server.port}


async def stop_scheduler(cluster):
    await clients.pop(cluster).close()
    await schedulers.pop(cluster).close()


async def rest(cluster):
    """Stops its heartbeats and other timers, which costs less than closing it."""
    if scheduler := schedulers.get(cluster):
        own = [w for all, _ in containers.values() for w in all if w.scheduler.address == scheduler.address]
        for timers in [clients[cluster]._periodic_callbacks, *(each.periodic_callbacks for each in [scheduler, *own])]:
            for timer in timers.values():
                timer.stop()


async def run_container(container, scheduler, ip, names, memory, threads):
    """Returns when all its workers have closed, as `dask worker` exits."""
    options = dict(host=ip, nthreads=threads, memory_limit=memory, dashboard=False, dashboard_address=f"{ip}:0")
    workers = [Worker(scheduler, name=name, **options) for name in names]
    started = asyncio.gather(*(worker.start() for worker in workers), return_exceptions=True)
    containers[container] = workers, started
    await started
    await asyncio.gather(*(worker.finished() for worker in workers))
    del containers[container]


async def stop_container(container):
    if container in containers:
        workers, started = containers[container]
        # A worker that is closed while it starts may still join, and then never leaves.
        await started
        await asyncio.gather(*(worker.close(executor_wait=False) for worker in workers))


async def workers(cluster):
    return [
        {"address": ws.address, "name": ws.name, "tasks": len(ws.processing), "results": len(ws.has_what)}
        for ws in schedulers[cluster].workers.values()
    ]


async def ledger(cluster):
    return schedulers[cluster].plugins["ledger"].entries


async def submit(cluster, name, folder, seconds=None, on=None, resources=None, keep=True, after=()):
    inputs = [futures[cluster, earlier] for earlier in after]
    future = clients[cluster].submit(task, name, folder, seconds, *inputs, key=name, workers=on, resources=resources)
    if keep:
        futures[cluster, name] = future
    else:
        fire_and_forget(future)


async def give_resources(cluster, on, resources):
    await next(w for all, _ in containers.values() for w in all if w.address == on).set_resources(**resources)


async def start_shuffle(cluster, name, after):
    """A peer-to-peer rechunk, one of whose inputs waits for the task `after`."""
    import dask.array as da

    late = dask.delayed(lambda _: da.ones((1, 4)).compute(scheduler="sync"))(futures[cluster, after])
    rows = da.concatenate([da.ones((3, 4), chunks=(1, 4)), da.from_delayed(late, (1, 4), float)])
    futures[cluster, name] = clients[cluster].compute(rows.rechunk((4, 1), block_size_limit=32, method="p2p").sum().astype(int))


async def shuffles(cluster):
    """The run of each active shuffle. A restart begins another."""
    return [shuffle.run_id for shuffle in schedulers[cluster].plugins["shuffle"].active_shuffles.values()]


async def routes_from_environment(cluster, setting):
    """What Dask makes of a container's environment variable."""
    config = dask.config.collect_env({setting["name"]: setting["value"]})
    return dask.config.get("distributed.scheduler.http.routes", config=config)


async def scatter(cluster, name, on, size=1):
    """Unlike a task's result, this cannot be computed again."""
    futures[cluster, name] = await clients[cluster].scatter(name * size, workers=[on], hash=False)


async def start_actor(cluster, name, on):
    futures[cluster, name] = clients[cluster].submit(Counter, actor=True, key=name, workers=[on])
    await futures[cluster, name]


async def call_actor(cluster, name):
    with clients[cluster].as_current():
        return await (await futures[cluster, name]).add()


async def result(cluster, name):
    value = await futures[cluster, name]
    return value.item() if hasattr(value, "item") else value


async def release(cluster, name):
    futures.pop((cluster, name)).release()
    # An actor's handle holds its future too, and only the cycle collector frees it.
    gc.collect()


async def idle_since(cluster):
    return schedulers[cluster].check_idle()


async def answer(request):
    try:
        reply = {"value": await globals()[request["call"]](**request["arguments"])}
    except BaseException as error:
        reply = {"error": repr(error)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)


async def main():
    logging.getLogger("distributed.worker").setLevel(logging.ERROR)
    stdin = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
    running = set()
    async for line in stdin:
        running.add(call := asyncio.create_task(answer(json.loads(line))))
        call.add_done_callback(running.discard)
    os._exit(0)


asyncio.run(main())
