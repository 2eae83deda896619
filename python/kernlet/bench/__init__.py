"""`kernlet bench`: Kernlet beside its peers, in one run. docs/benchmarking.md gives the method."""
