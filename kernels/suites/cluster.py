"""Sends problems to a Ray cluster, one at a time to each device. Scheduling and retries are Ray's."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from ..common import units
from ..common.errors import Refused
from ..schema.backend import Backend, installed
from ..schema.records import Run
from ..schema.request import Request
from . import node

LOCAL = "local"
# The first has Ray listen on loopback alone. Despite its name, it holds on Linux too.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_POLL_SECONDS = 0.5
_TOP = Path(__file__).parents[2]
# Where a node that lacks the package may still find it, as one on this machine does in a checkout.
_FALLBACK = str(_TOP.parent if _TOP.name == "kernelrace" and (_TOP / "__init__.py").exists() else _TOP)


class Sent(NamedTuple):
    name: str
    request: Request
    helpers: list[Path]


@contextlib.contextmanager
def on_loopback_only() -> Iterator[None]:
    """Around the start of a cluster's first node, and before Ray is imported.

    That node's API server asks the clouds' metadata addresses where it runs, even with usage statistics off. Nothing
    here needs that server, and Ray has no switch for it.
    """
    with patch.dict(os.environ, _PRIVATE):
        from ray._private import node as its_nodes
        from ray._private import ray_constants

        with (
            patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            patch.object(its_nodes.Node, "start_api_server", lambda *_, **__: None),
        ):
            yield


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    if not installed("ray"):
        raise Refused("--ray needs Ray. Run pip install ray, on every node too.")
    private = on_loopback_only() if address == LOCAL else patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0")
    # Ray prints news of a lost node, which must not land in the JSON.
    with private, contextlib.redirect_stdout(sys.stderr):
        import ray

        own = {"include_dashboard": False, "object_store_memory": 2**28} if address == LOCAL else {}
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
        except (ConnectionError, ValueError, RuntimeError) as error:
            cause = units.clipped(str(error).strip().partition("\n")[0], 200)
            raise Refused(
                f"Cannot use the Ray cluster at {address}: {cause} Check the address and `ray status`."
            ) from None
        try:
            yield ray
        finally:
            ray.shutdown()


def _task() -> Callable[..., tuple[str, Any]]:
    """Made here, so that Ray sends the function itself. A node may have this package under another name."""
    fallback = _FALLBACK

    def on_a_node(order: str) -> tuple[str, Any]:
        import subprocess

        import ray

        start = (
            f"import sys; sys.path.append({fallback!r}); import kernelrace; kernelrace._engine('suites.node').main()"
        )
        # -P, or the folder that Ray takes over from the driver would hide the node's own copy.
        done = subprocess.run([sys.executable, "-P", "-c", start], input=order, capture_output=True, text=True)
        answer = json.loads(done.stdout.splitlines()[-1]) if not done.returncode else {"error": done.stderr[-300:]}
        return ray.util.get_node_ip_address(), answer

    return on_a_node


def _require_same_version(address: str, answer: dict[str, Any]) -> None:
    if "version" not in answer:
        told = answer["error"].strip().rpartition("\n")[2]
        raise Refused(
            f"The node at {address} cannot start Kernel Race ({told}). Install version {node.version()} there."
        )
    if answer["version"] != node.version():
        told = f"The node at {address} has Kernel Race {answer['version']}, and this is {node.version()}."
        raise Refused(f"{told} Install the same version on every node.")


def _whole_device(nodes: list[dict[str, Any]], request: Request) -> dict[str, float]:
    """Ray cannot ask for a whole node. On one with more cores than the smallest, runs take turns as they always do."""
    cards = any(each["Resources"].get("GPU") for each in nodes)
    if cards and all(Backend(each).device != "cpu" for each in request.backends):
        return {"num_gpus": 1, "num_cpus": 0}
    return {"num_cpus": min(each["Resources"]["CPU"] for each in nodes if each["Resources"].get("CPU"))}


def judge(address: str, sent: list[Sent], should_stop: Callable[[], bool]) -> Iterator[tuple[str, Run | str]]:
    """Each problem's name with its run, or with why it has none, as they end."""
    with _connected(address) as ray:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        task, alive = ray.remote(_task()), (each for each in ray.nodes() if each["Alive"])
        nodes = [each for each in alive if each["Resources"].get("CPU") or each["Resources"].get("GPU")]
        if not nodes:
            raise Refused(f"The Ray cluster at {address} has no node with a CPU to spare. Start one.")
        places = (NodeAffinitySchedulingStrategy(each["NodeID"], soft=False) for each in nodes)
        for asked in [task.options(num_cpus=0, scheduling_strategy=place).remote("null") for place in places]:
            with contextlib.suppress(ray.exceptions.RayError):  # A node that is lost meanwhile gets no problem.
                _require_same_version(*ray.get(asked))
        once_more = task.options(max_retries=1, **_whole_device(nodes, sent[0].request))
        waiting = {once_more.remote(node.order(each.request, each.helpers)): each for each in sent}
        while waiting:
            if should_stop():
                raise KeyboardInterrupt
            for ended in ray.wait(list(waiting), timeout=_POLL_SECONDS)[0]:
                problem = waiting.pop(ended)
                try:
                    where, answer = ray.get(ended)
                except ray.exceptions.RayError as error:
                    yield problem.name, f"Its node was lost twice ({type(error).__name__}). Judge the suite again."
                    continue
                if "error" in answer:
                    yield problem.name, f"It failed on the node at {where}. {answer['error'].strip()}"
                    continue
                _require_same_version(where, answer)  # A node may have joined since.
                yield problem.name, node.brought_home(answer["run"], problem.request)
