"""Starts the agent, or says that this Python is too old to read its code."""

import sys

from rayshift_node import contract, versions


def main() -> None:
    if tuple(sys.version_info[:2]) < versions.OLDEST_PYTHON:
        found = ".".join(map(str, sys.version_info[:3]))
        sys.stderr.write(f"this image has Python {found}, and {versions.SUPPORTED}. Use a newer image.\n")
        sys.exit(contract.REFUSED_EXIT_CODE)
    from rayshift_node import agent

    agent.main()
