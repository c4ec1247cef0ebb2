"""What a rollout says while a model loads."""

import re

from rayshift_hooks.conventions import GENERATION, name_of
from tests.simulation.chart import serving

LOG = """(EngineCore pid=7) Loading safetensors checkpoint shards: {percent:3}% Completed | 1/4 [00:01<00:03]
token: 42% of hunter2
"""


def test_a_load_of_ten_minutes_shows_its_progress_every_minute(sim):
    sim.ray.serve.slow_seconds, began = 600, sim.scheduler.now
    upgrade = sim.helm.upgrade(wait=False, timeout=900, serve=serving("slow:app"), rollout={"timeout": 800})
    while upgrade.ok is None:
        for pod in sim.api.all("Pod", GENERATION):
            sim.api.logs[name_of(pod)] = LOG.format(percent=int(sim.scheduler.now - began) // 6)
        sim.run_for(10)
    events = "\n".join(each["message"] for each in sim.api.all("Event"))
    for text in (upgrade.log, events):
        percents = [
            int(each) for each in re.findall(r"left\): .* says: Loading safetensors checkpoint shards: (\d+)%", text)
        ]
        assert (upgrade.ok, len(set(percents)) >= 10, percents == sorted(percents)) == (True, True, True), text
        assert "token" not in text
