"""Say what `helm upgrade --install` would do to the Ray cluster, and change nothing."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from rayshift.options import add_release_arguments
from rayshift.output import emit, labelled
from rayshift_postrender.errors import InputError

if TYPE_CHECKING:
    from rayshift.release.forecast import Forecast

_VALUE_FLAGS = ("--set", "--set-string", "--set-file", "--set-json", "--set-literal")
_OTHER_FLAGS = ("--version", "--repo", "--post-renderer", "--post-renderer-args")
_SWITCHES = ("--reuse-values", "--reset-values", "--reset-then-reuse-values", "--devel")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_release_arguments(parser)
    parser.add_argument("chart", metavar="CHART", nargs="?", help="as for Helm; default: the chart in this package")
    parser.add_argument("--manifest", metavar="FILE", help="a rendered manifest, in place of a chart; - is stdin")
    parser.add_argument("--helm", metavar="PROGRAM", help="default: $HELM_BIN, or helm")
    helm = parser.add_argument_group("passed on to Helm")
    for flag in ("--values", *_VALUE_FLAGS, *_OTHER_FLAGS):
        names = ("-f", flag) if flag == "--values" else (flag,)
        helm.add_argument(*names, dest="helm_flags", action="append", type=f"{flag}={{}}".format, metavar="VALUE")
    for flag in _SWITCHES:
        helm.add_argument(flag, dest="helm_flags", action="append_const", const=flag)


def run(arguments: argparse.Namespace) -> int:
    from rayshift.release import forecast, rendering
    from rayshift.release.connection import connected

    if arguments.manifest and (arguments.chart or arguments.helm_flags):
        raise InputError("--manifest is rendered already. Leave out either it, or the chart and Helm's flags.")
    with connected(arguments) as connection:
        if arguments.manifest:
            objects = rendering.read_manifest(arguments.manifest)
        else:
            connection.api.get("ConfigMap", "kube-root-ca.crt")  # our words for no cluster or no right, not Helm's
            flags = [*connection.helm_flags, *(arguments.helm_flags or [])]
            objects = rendering.render(arguments.release, arguments.chart, flags, arguments.helm)
        found = forecast.forecast(connection.access, objects, arguments.release, arguments.cluster)
    emit(arguments.json, asdict(found), lines(found))
    return 1 if found.refusals else 0


def lines(found: "Forecast") -> list[str]:
    abridged = any(each not in found.summary for each in found.changes)
    return [
        labelled("plan", found.summary),
        *([labelled("changes", "\n".join(found.changes))] if abridged else []),
        *(labelled("note", each) for each in found.notes),
        *(labelled("warning", each) for each in found.warnings),
        *(labelled("refused", each) for each in found.refusals),
    ]
