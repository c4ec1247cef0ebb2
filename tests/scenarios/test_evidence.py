"""What a failed generation leaves behind for `rayshift logs --failed`."""

import pytest

from rayshift_hooks.conventions import GENERATION, name_of
from rayshift_hooks.generation import evidence
from rayshift_hooks.kube.release import texts
from tests.simulation.chart import serving


@pytest.mark.parametrize("shift", range(3))
def test_a_log_that_is_cut_inside_a_character_can_still_be_read(sim, shift):
    upgrade = sim.helm.upgrade(wait=False, serve=serving("bad:app"))
    while upgrade.ok is None:
        for pod in sim.api.all("Pod", GENERATION):
            sim.api.logs[name_of(pod)] = "." * shift + "█" * 200_000  # a download's progress bars
        sim.run_for(0.25)
    (secret,) = [each for each in sim.api.all("Secret") if name_of(each).endswith("-evidence")]
    kept = texts(secret).get(evidence.KEY, "")
    assert "No module named 'bad'" in kept
    assert (kept[-1], 499_998 <= len(kept.encode()) <= 500_000) == ("█", True)
