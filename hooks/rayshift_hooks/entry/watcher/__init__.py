"""The program of `watch.enabled`: one pod that mends drift, judges a held candidate and exports metrics.

`program` is its loop. `last_seen` remembers the release's objects, and `putting_back` restores one from that memory.
`metrics` writes what Prometheus scrapes, and `host` has the threads that the real process needs.
"""
