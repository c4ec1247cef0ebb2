"""The ways of judging a generation: readiness, checks, extensions, and its answers to real requests."""
