"""What a head's agent and Serve's proxies know of twins."""

import base64
import json
import zlib
from collections import Counter
from dataclasses import dataclass, field

from rayshift_node.common import twins
from rayshift_node.contract import TWIN_KEY, serve_name, undivided, users_name


@dataclass
class Counts:
    requests: int = 0
    errors: int = 0
    buckets: Counter = field(default_factory=Counter)


def routed(config):
    return {serve_name(each): each for each in config.get("applications", [])}


def running(config):
    return {**routed(config), **{serve_name(each): each for each in twins.spares(config)}}


def code_of(application, mounted):
    """What main.py holds for it."""
    if code := (application.get(TWIN_KEY) or {}).get("code"):
        return base64.b64decode(json.loads(zlib.decompress(base64.b64decode(code["packed"])))["main.py"]).decode()
    return mounted


def series(node, config):
    """What is not a twin's is the original's."""
    rest = Counts(node.requests, node.errors, Counter(node.buckets))
    for each in node.by_twin.values():
        rest = Counts(rest.requests - each.requests, rest.errors - each.errors, rest.buckets - each.buckets)
    found = {**{name: Counts() for name in node.open}, "app": rest, **node.by_twin}
    return [
        {
            **undivided(each.requests, each.errors),
            "application": users_name(name),
            "serveName": name,
            "spare": name not in routed(config) and users_name(name) in map(users_name, routed(config)),
            "open": node.open.get(name, 0),
            "buckets": {str(index): number for index, number in each.buckets.items()},
        }
        for name, each in found.items()
    ]
