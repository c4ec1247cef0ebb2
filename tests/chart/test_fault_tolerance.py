import pytest

from tests.chart.rendering import by_name

WORKERS = {"workerGroups": {"cpu": {}}}


def redis(**settings):
    return {**WORKERS, "gcsFaultTolerance": {"enabled": True, "redisAddress": "rediss://redis:6379", **settings}}


def test_only_the_head_gets_redis_and_the_password_stays_in_its_secret(helm):
    manifests = helm.render(redis(existingSecret="mine", tls={"caKey": "ca.pem"}))
    env = by_name(manifests.ray()["env"])
    assert env["RAYSHIFT_REDIS_ADDRESS"]["value"] == "rediss://redis:6379"
    assert env["RAYSHIFT_REDIS_PASSWORD"]["valueFrom"] == {"secretKeyRef": {"name": "mine", "key": "password"}}
    assert env["RAY_REDIS_CA_CERT"]["value"] == "/rayshift/redis/ca.crt"
    volume = by_name(manifests.pod()["volumes"])["rayshift-redis"]["secret"]
    assert volume == {"secretName": "mine", "items": [{"key": "ca.pem", "path": "ca.crt"}]}
    assert [name for name in manifests.env("cpu") if "REDIS" in name] == []


@pytest.mark.parametrize("settings", [{}, {"existingSecret": "mine", "passwordKey": ""}])
def test_a_redis_may_have_no_password(helm, settings):
    assert [name for name in helm.render(redis(**settings)).env() if "REDIS" in name] == ["RAYSHIFT_REDIS_ADDRESS"]


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        (redis(redisAddress=""), "Give host:port"),
        (redis(redisAddress="redis"), "Give host:port"),
        (redis(redisAddress="redis://:sesame@redis:6379"), "it holds a password"),
        (redis(tls={"caKey": "ca"}), "Name that Secret"),
        (redis(redisAddress="redis:6379", existingSecret="a", tls={"caKey": "ca"}), "with rediss://"),
        (redis(existingSecret="a", tls={"certKey": "crt"}), "both certKey and keyKey"),
        ({**redis(), "common": {"env": [{"name": "RAY_external_storage_namespace", "value": "a"}]}}, "Remove it"),
        ({"serve": {"excludeHead": True}}, "Add a group"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix(helm, values, fix):
    refusal = helm.refusal(values)
    assert fix in refusal
    assert "sesame" not in refusal


def test_exclude_head_marks_the_workers_only(helm):
    manifests = helm.render({**WORKERS, "serve": {"excludeHead": True}})
    marked = ["rayshift/takes-requests" in manifests.template(group)["metadata"]["labels"] for group in ("head", "cpu")]
    assert marked == [False, True]
