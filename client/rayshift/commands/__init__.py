"""One module for each subcommand, with `add_arguments(parser)` and `run(arguments) -> int`.

All are loaded at every start, so `run` imports `rayshift.release`, whose Kubernetes client is slow to load.
"""
