"""All that a run is made from. Its first pod copies that into a Secret of the Job, so no later upgrade changes it."""

import json
import secrets
from dataclasses import dataclass, replace

from rayshift_hooks.conventions import AUTH_KEY, Json, digest, name_of
from rayshift_hooks.errors import Failure
from rayshift_hooks.generation import kept
from rayshift_hooks.generation.sources import Templates, read_sources
from rayshift_hooks.kube.release import Release, encoded, owner_reference, texts
from rayshift_hooks.model import settings
from rayshift_hooks.model.settings import JobSettings, Settings
from rayshift_hooks.plan.blueprint import Sources, content

_KEY = "inputs.json.gz"
# In the chart's Secret <fullname>-run: the entrypoint and its runtime_env, as Ray's Jobs API takes them.
_REQUEST_KEY = "request.json"
# For the driver: the name of its Job, by which a later try can find the checkpoints of an earlier one.
_RUN_ENV = "RAYSHIFT_RUN"


@dataclass(frozen=True)
class Inputs:
    """The settings, templates and driver request that every try of one run uses."""

    settings: Settings
    job: JobSettings
    sources: Sources
    request: Json


def stored(release: Release, job: Json) -> Inputs | None:
    secret = release.get("Secret", _name(release, job))
    if secret is None:
        return None
    (raw,) = kept.read(secret, _KEY)
    own, token = Settings.loads(raw["settings"]), texts(secret).get(AUTH_KEY)
    assert own.job is not None
    release.report.hide([token or ""])
    for item in (each for each in raw["copied"] if each["kind"] == "Secret"):
        release.report.hide(texts(item["content"]).values())
    copied = {(each["kind"], each["name"]): each["content"] for each in raw["copied"]}
    gang = own.queue, sum(own.least.values()), own.pod_group
    sources = Sources(raw["templates"], "", copied, {}, token, "", b"", *gang)
    return Inputs(own, own.job, sources, raw["request"])


def store(release: Release, job: Json) -> None:
    item = release.kube.get("ConfigMap", f"{release.name}-settings") or {"data": {}}
    request = texts(release.kube.get("Secret", f"{release.name}-run")).get(_REQUEST_KEY)
    if not request or not (text := item["data"].get(settings.KEY)):
        raise Failure(f"the Secret {release.name}-run or the release's settings are gone. Run `helm upgrade`.")
    own = Settings.loads(text)
    # Runs share no generated token, so that one cannot reach another's cluster.
    sources = read_sources(
        release, replace(own, auth_secret=None) if own.generate_token else own, Templates.read(release)
    )
    token = secrets.token_hex(32) if own.generate_token else sources.auth_token
    submission = json.loads(request)
    environment = submission["runtime_env"]
    environment["env_vars"] = {_RUN_ENV: name_of(job), **(environment.get("env_vars") or {})}
    raw = {
        "settings": text,
        "request": submission,
        "templates": sources.templates,
        "copied": [
            {"kind": kind, "name": name, "content": content(each)} for (kind, name), each in sources.copied.items()
        ],
    }
    data = encoded({_KEY: kept.packed([raw]), **({AUTH_KEY: token.encode()} if token else {})})
    of_job = release.with_owners([owner_reference("batch/v1", job)])
    of_job.ensure({"kind": "Secret", "metadata": {"name": _name(release, job)}, "data": data})


def _name(release: Release, job: Json) -> str:
    return f"{release.name}-run-{digest(job['metadata']['uid'], 10)}"
