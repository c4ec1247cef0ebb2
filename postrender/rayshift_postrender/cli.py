"""The entry point of `rayshift-postrender` and `rayshift postrender`.

Helm, the Helm plugin or a shell pipeline runs it. It reads manifests on stdin and writes manifests to stdout.
Everything else goes to stderr, because Helm applies whatever is on stdout.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from rayshift_postrender import helm
from rayshift_postrender.errors import InputError
from rayshift_postrender.objects import Object
from rayshift_postrender.options import Options
from rayshift_postrender.patch_files import load_patches
from rayshift_postrender.pipeline import post_render
from rayshift_postrender.reading import MAX_BYTES, load_documents, read_file
from rayshift_postrender.steps import load_steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # --steps and --patch share one list, so that they run in the order given.
    parser.add_argument(
        "--steps",
        dest="step_files",
        action="append",
        type=lambda path: (load_steps, Path(path)),
        metavar="FILE",
        help="run the @step functions of a Python file (repeatable)",
    )
    parser.add_argument(
        "--patch",
        dest="step_files",
        action="append",
        type=lambda path: (load_patches, Path(path)),
        metavar="FILE",
        help="apply a file of RFC 6902 patches, each a {target, patch} (repeatable)",
    )
    parser.add_argument(
        "-f",
        "--values",
        action="append",
        type=Path,
        metavar="FILE",
        help="chart values that override those of each converted object (repeatable)",
    )
    parser.add_argument("--release", default="", help="the Helm release's name (default: from the objects' labels)")
    parser.add_argument("-n", "--namespace", default="", help="for a converted object that names none")
    parser.add_argument("--helm", default="", metavar="PROGRAM", help="default: the calling Helm, or `helm` on PATH")
    parser.add_argument("--plugin-dir", action="store_true", help="print the folder for `helm plugin install`")


def run(arguments: argparse.Namespace) -> int:
    if arguments.plugin_dir:
        print(helm.plugin_folder())
        return 0
    try:
        with _stdout_to_stderr():
            output = _output(arguments)
    except InputError as error:
        print(f"rayshift: error: {error}", file=sys.stderr)
        return 1
    sys.stdout.buffer.write(output.encode())
    sys.stdout.buffer.flush()
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="rayshift-postrender",
        description="Reads manifests on stdin, replaces KubeRay's objects with rayshift's, "
        "runs your steps and patches, and writes manifests to stdout.",
    )
    add_arguments(parser)
    return run(parser.parse_args(argv))


def _output(arguments: argparse.Namespace) -> str:
    if sys.stdin.isatty():
        raise InputError("no manifests on stdin. Pipe them in, or pass this program to Helm's --post-renderer.")
    # Read stdin before anything can fail. Otherwise Helm 3 reports a broken pipe in place of the real error.
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    values = tuple(each for path in arguments.values or [] for each in _load_values(path))
    steps = [each for load, path in arguments.step_files or [] for each in load(path)]
    return post_render(data, steps, Options(arguments.release, arguments.namespace, values, arguments.helm))


def _load_values(path: Path) -> list[Object]:
    documents = load_documents(read_file(path), str(path))
    if not all(isinstance(each, dict) for each in documents):
        raise InputError(f"{path} is not a map of chart values. Write it as you would for `helm --values`.")
    return documents


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirects stdout to stderr. That includes the file descriptor, which programs that a step starts inherit."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
