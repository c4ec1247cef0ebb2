"""The ordinary Job that runs while Helm waits for the release, which is before Helm starts the cutover Job.

Whatever in the release needs a Ray pod would keep that wait from ending. The chart renders this Job only where that may
be so. It ends as soon as nothing is in the way, because Helm may be waiting for this Job too.
"""
