"""The Redis of gcsFaultTolerance, reached as a head pod's spec says to."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rayshift_hooks.conventions import Json
from rayshift_hooks.errors import Failure
from rayshift_hooks.kube.release import Release, texts
from rayshift_hooks.plan.blueprint import variables
from rayshift_node.contract import REDIS_ADDRESS_ENV, REDIS_PASSWORD_ENV, REDIS_USERNAME_ENV

if TYPE_CHECKING:
    import redis

_TLS_VOLUME = "rayshift-redis"
_TLS_OPTIONS = {"ca.crt": "ssl_ca_certs", "tls.crt": "ssl_certfile", "tls.key": "ssl_keyfile"}
_TIMEOUT_SECONDS = 5


class _Unreachable(Exception):
    pass


class _Refused(_Unreachable):
    pass


def check(release: Release, head: Json) -> None:
    """Ray would take minutes over a wrong password. Other trouble may be this Job's alone, so the gate decides."""
    try:
        with _connected(release, head) as client:
            client.ping()
    except _Refused as error:
        raise Failure(f"{error} Check gcsFaultTolerance's username, existingSecret and passwordKey.") from None
    except _Unreachable as error:
        release.report.warning(f"{error} If the head cannot reach it either, it will not start.")


def remove(release: Release, head: Json, namespace: str) -> bool:
    """Returns whether it did. Ray's keys are RAY<namespace>@<table>, and before 2.38 one hash named <namespace>."""
    try:
        with _connected(release, head) as client:
            for key in [namespace, *client.scan_iter(f"RAY{namespace}@*", count=1000)]:
                client.unlink(key)
    except _Unreachable as error:
        release.report.warning(f"{error} Delete the keys that match *{namespace}* by hand.")
        return False
    return True


@contextlib.contextmanager
def _connected(release: Release, head: Json) -> Iterator["redis.Redis"]:
    try:
        import redis  # only here: a hooks image that was built without it still does all else
    except ImportError:
        raise _Unreachable("hooks.image has no Redis client: build it again with `make image`.") from None
    env = variables(head)
    address = env[REDIS_ADDRESS_ENV]["value"]
    url = urlsplit(address if "://" in address else f"redis://{address}")
    options: Json = {"username": env.get(REDIS_USERNAME_ENV, {}).get("value"), "ssl": url.scheme == "rediss"}
    if source := env.get(REDIS_PASSWORD_ENV, {}).get("valueFrom", {}).get("secretKeyRef"):
        options["password"] = _secret(release, source["name"]).get(source["key"], "").rstrip("\r\n")
    with tempfile.TemporaryDirectory() as folder:
        for volume in (each["secret"] for each in head["volumes"] if each["name"] == _TLS_VOLUME):
            for item in volume["items"]:
                path = options[_TLS_OPTIONS[item["path"]]] = Path(folder, item["path"])
                path.write_text(_secret(release, volume["secretName"]).get(item["key"], ""))
        timeouts: Json = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS, "retry": None}
        try:
            with redis.Redis(url.hostname or "", url.port or 0, **timeouts, **options) as client:
                yield client
        except redis.AuthenticationError as error:
            raise _Refused(f"Redis at {address} refuses the password ({error})") from None
        except (redis.RedisError, OSError) as error:
            raise _Unreachable(f"cannot use Redis at {address} ({error}).") from None


def _secret(release: Release, name: str) -> dict[str, str]:
    found = texts(release.kube.get("Secret", name))
    release.report.hide(found.values())
    return found
