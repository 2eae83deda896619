"""A benchmark workload whose kernel can be made wrong or slow. It is also its own peer, on NumPy."""

import time

import numpy as np

import kernlet
from kernlet.bench.case import KERNLET, Prepared, checksum


def describe():
    return {"version": np.__version__}


def environment(threads, hold):
    return {}


def hold(target):
    return True


def prepare(case, contestant):
    fault = case.parameters["fault"]
    x = np.random.default_rng(0).standard_normal((16, 16))

    def call():
        # Thousands of times what the product takes, so that no machine's noise can change the verdict.
        if fault == ("slow" if contestant == KERNLET else "slow peer"):
            time.sleep(0.05)
        if contestant != KERNLET:
            return x @ x
        return kernlet.matmul(x, x.T if fault == "wrong" else x)

    return Prepared(call, call, checksum(x))
