"""What the suites run. A workload is a module with these functions:

define(parameters)          the fields of its `Case` that follow from a suite's parameters
prepare(case, contestant)   the `Prepared` case, in a worker
stage(case)                 optional: makes what the workers share, before any starts
for_model(model)            optional: the parameters that stand for `--model`
"""
