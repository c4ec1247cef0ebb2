"""`make bench`: rayshift beside KubeRay, plain Ray Serve and Ray's own start. docs/benchmark.md gives the method."""
