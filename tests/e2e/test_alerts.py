"""The example's alert rules, judged by Debian's promtool. It needs no cluster."""

import json
import subprocess

import pytest
import yaml

from tests.lab import cache
from tests.lab.cluster import uses_lab
from tests.lab.peers import prometheus

pytestmark = [pytest.mark.matrix, pytest.mark.ci]
RULES = yaml.safe_load((cache.ROOT / "examples/monitoring/alerts.yaml").read_text())["spec"]
BUCKET = "rayshift_first_byte_seconds_bucket{le="
# By alert, each series' samples, a minute apart: when it must fire at the end, and when it must not.
CASES = {
    "RayshiftActionFailed": {"rayshift_last_action_succeeded": ("1x100 0x50", "0x100 1x50")},
    "RayshiftRolloutStuck": {
        'rayshift_phase{phase="gate"}': ("0x50 1x30 0x70", "0x100 1x50"),
        'rayshift_phase{phase="bake"}': ("0x81 1x70", "0x151"),
        'rayshift_phase{phase="hold"}': ("0x151", "1x100 0x50"),
    },
    "RayshiftCandidateSentBack": {"rayshift_candidate_sent_back": ("0x100 1x50", "0x151")},
    "RayshiftDrift": {'rayshift_drift{kind="needs_helm"}': ("0x140 1x10", "0x147 1x3")},
    "RayshiftNothingLive": {
        'rayshift_phase{phase="steady"}': ("1x151", "1x151"),
        'rayshift_generation_info{role="live"}': ("1x100 stale", "1x151"),
    },
    "RayshiftErrorRate": {
        "rayshift_requests_total": ("0+100x151", "0+100x151"),
        "rayshift_errors_total": ("0+10x151", "0+2x151"),
    },
    "RayshiftSlowerThanBefore": {
        BUCKET + '"0.1"}': ("0+60x120 7200x30", "0+60x151"),
        BUCKET + '"1"}': ("0+60x151", "0+60x151"),
        BUCKET + '"+Inf"}': ("0+60x151", "0+60x151"),
    },
}


@pytest.mark.skipif(not uses_lab(), reason="promtool comes from Debian, as the lab's programs do")
@pytest.mark.parametrize("alert", [rule["alert"] for rule in RULES["groups"][0]["rules"]])
def test_each_fires_when_it_should_and_only_then(tmp_path, alert):
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
    tests = [
        {
            "input_series": [{"series": name, "values": values[side]} for name, values in CASES[alert].items()],
            "promql_expr_test": [{"expr": firing, "eval_time": "150m", "exp_samples": samples}],
            "interval": "1m",
        }
        for side, samples in enumerate([[{"labels": "{}", "value": 1}], []])
    ]
    (tmp_path / "rules").write_text(json.dumps(RULES))
    (tmp_path / "tests").write_text(json.dumps({"rule_files": ["rules"], "tests": tests}))
    command = [prometheus.program("promtool"), "test", "rules", "tests"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
