"""CPU time of the quantum complexity, from a new model to its value: python benchmarks/quantum.py"""

import time

import numpy as np
from timing import duration

import exactcm as cm

GRID = np.random.default_rng(0).random((2, 100_000))


def of_random(states, length=None):
    return cm.random_machine(states, 3, seed=7).quantum_complexity(length)


def of_sns(p):
    return cm.catalog.sns(p, p).quantum_complexity()


CASES = {
    **{
        f"{size} states, {name}": lambda size=size, read=read: read(size)
        for size in (2, 20, 200)
        for name, read in {
            "width 1e-6": lambda size: of_random(size).interval(1e-6),
            "float": lambda size: float(of_random(size)),
            "50 digits": lambda size: of_random(size).evalf(50),
            "float at L = 10": lambda size: float(of_random(size, 10)),
        }.items()
    },
    "sns(1/2, 1/2), 15 digits": lambda: of_sns("1/2").evalf(15),
    "sns(1/10, 1/10), 8 digits": lambda: of_sns("1/10").evalf(8),
    "Poisson law, 15 digits": lambda: cm.Renewal("3^n*exp(-3)/n!").quantum_complexity().evalf(15),
    "nemo, 100,000 points": lambda: cm.lambdify("p q", cm.catalog.nemo().quantum_complexity())(
        *GRID
    ),
}

if __name__ == "__main__":
    of_random(3).evalf()  # pays for the imports
    for name, work in CASES.items():
        start = time.process_time()
        work()
        print(f"{name}: {duration(time.process_time() - start)}", flush=True)
