"""The speed targets, each beside its peer: `python benchmarks/targets.py [S1 S2 ...]`.

The peers come from the `benchmarks` extra, and S17 needs gcc with glibc.
"""

import compileall
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import models
import numpy as np
import peers
import sympy
from timing import Timed, duration, timed

import exactcm as cm

p, q, r = cm.parameters("p q r")
POINT = Fraction(1, 2), Fraction(1, 3)


class Outcome(NamedTuple):
    ours: Timed
    peer: Timed
    #: None if the peer was stopped, and the answer was not compared in another way.
    agree: bool | None


def source(p, q):
    return cm.HMM.from_edges(
        [("A", "A", 1, 1 - p), ("A", "B", 1, p), ("B", "B", 1, 1 - q), ("B", "A", 0, q)]
    )


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def race(ours, peer, agree, limit=60.0):
    a, b = timed(ours), timed(peer, limit=limit)
    return Outcome(a, b, None if b.stopped else bool(agree(a.answer, b.answer)))


def on_grid(values, quantities, peer, others=None):
    """Both axes have the same values, unless there are others for the second."""
    others = values if others is None else others

    def ours():
        found = quantities()
        function = cm.lambdify(found[0].parameters, found)
        return lambda: np.reshape(function(values[:, None], others), (3, -1))

    return race(ours, lambda: peer(values, others), lambda a, b: np.abs(a - b).max() < 1e-8)


def closed_form(arguments):
    """One call for each argument."""

    def calls(function):
        return lambda: [function(x) for x in arguments]

    def ours():
        return calls(cm.lambdify(p, cm.catalog.golden_mean(p).entropy_rate()))

    def agree(a, b):
        return np.abs(np.subtract(a, b)).max() < 1e-12

    return race(ours, lambda: calls(peers.golden_mean_rate()), agree)


def ising_grid():
    B, T = np.linspace(-2, 2, 100), np.linspace(0.2, 5, 100)

    def ours():
        function = cm.lambdify("B T", measures(cm.catalog.ising(J=1)))
        return lambda: function(B[:, None], T)

    return race(
        ours, lambda: peers.ising_by_eigenvectors(B, T), lambda a, b: np.abs(a - b).max() < 1e-8
    )


def to_digits(digits, count, peer):
    def ours():
        model = source(*POINT)
        wanted = (model.statistical_complexity, model.entropy_rate, model.excess_entropy)[:count]
        return [str(measure().evalf(digits)) for measure in wanted]

    def agree(a, b):
        return all(
            abs(Fraction(x) - Fraction(y)) < Fraction(1, 10 ** (digits - 8))
            for x, y in zip(a, b, strict=True)
        )

    return race(lambda: ours, lambda: peer(*POINT, digits), agree)


def renewal(law, name):
    def ours():
        return [str(getattr(x, "finite", x).evalf(30)) for x in measures(cm.Renewal(law))]

    def agree(a, b):
        return all(abs(Fraction(x) - Fraction(y)) < 1e-20 for x, y in zip(a, b, strict=True))

    # Neither side is timed while it imports.
    cm.Renewal("exp(-t)")
    return race(lambda: ours, lambda: peers.mpmath_renewal(name, 30), agree)


def slow_rates():
    def at(rate):
        return lambda: lambda: [str(m.evalf(30)) for m in measures(source(rate, 2 * rate))]

    # There is no peer, so the answer is compared with the numpy function, a different method.
    floats = cm.lambdify((p, q), measures(source(p, q)))
    outcome = timed(at(Fraction(1, 10**6))), timed(at(Fraction(1, 100)))
    return Outcome(
        *outcome,
        np.allclose(
            np.array(outcome[0].answer, dtype=float), floats(1e-6, 2e-6), rtol=0, atol=1e-10
        ),
    )


def symbolic_stationary():
    edges = models.two_edges(30, probability=lambda i: (p, q, r)[i % 3])
    point = {p: Fraction(1, 3), q: Fraction(2, 7), r: Fraction(3, 5)}

    def agree(ours, theirs):
        return ours.subs(point) == cm.catalog.biased_coin(theirs).subs(point).probability("1")

    return race(
        lambda: lambda: cm.HMM.from_edges(edges).stationary()[0],
        lambda: peers.storm_stationary(edges, "pqr"),
        agree,
    )


def rational_stationary():
    edges = models.two_edges(1000)
    return race(
        lambda: lambda: cm.HMM.from_edges(edges).stationary()[0],
        lambda: peers.domain_matrix_stationary(edges),
        lambda a, b: a == b,
    )


def topology(edges):
    """A name for a binary machine that does not depend on the names of its states."""
    moves, tables = {(a, x): b for a, b, x, *_ in edges}, []
    for root in {a for a, _ in moves}:
        order = [root]
        for state in order:
            order += dict.fromkeys(
                b for x in (0, 1) if (b := moves.get((state, x), root)) not in order
            )
        tables.append(
            [order.index(moves[a, x]) if (a, x) in moves else -1 for a in order for x in (0, 1)]
        )
    return tuple(min(tables))


class Listing(list):
    """Machines, which are read only when they are sent back, after the clock has stopped."""

    def __init__(self, machines, edges):
        super().__init__(machines)
        self.edges = edges

    def __reduce__(self):
        return sorted, ([topology(self.edges(machine)) for machine in self],)


def enumeration():
    peers.sofic_machines(1)
    return race(
        lambda: lambda: Listing(cm.enumerate_machines(5, 2), cm.HMM.edges),
        lambda: lambda: Listing(peers.sofic_machines(5), peers.sofic_edges),
        lambda a, b: a == b and len(set(a)) == 35_186,
        limit=300,
    )


def comparison():
    symbols = cm.catalog.even("1/2").sample(10**5, seed=1).tolist()
    machines = [machine for states in range(1, 5) for machine in peers.sofic_machines(states)]
    places = {topology(peers.sofic_edges(machine)): i for i, machine in enumerate(machines)}

    def ours():
        candidates = [m for states in range(1, 5) for m in cm.enumerate_machines(states, 2)]
        theirs = [places[topology(m.edges())] for m in candidates]
        return lambda: {
            theirs[x.position]: (x.log_evidence, x.posterior)
            for x in cm.compare_machines(symbols, candidates)
            if x.log_evidence > -np.inf
        }

    def agree(a, b):
        return a.keys() == b.keys() and all(np.allclose(a[i], b[i], rtol=1e-8, atol=0) for i in a)

    return race(ours, lambda: peers.sofic_posteriors(symbols, machines), agree, limit=300)


def symbolic_measures(name):
    edges, point = cm.catalog.get(name)().edges(), {"p": 0.3, "q": 0.6}

    def values(formulas):
        return [float(f.subs({s: point[s.name] for s in f.free_symbols})) for f in formulas]

    def ours():
        return [m.expr for m in measures(cm.HMM.from_edges(edges))]

    return race(
        lambda: ours,
        lambda: peers.sofic_measures(edges),
        lambda a, b: np.allclose(values(a), values(b)),
    )


def matrix_power():
    matrix = [
        [sympy.Rational(x, sum(row) + 1) for x in row] for row in ([1, 2, 4], [3, 1, 6], [5, 2, 3])
    ]
    rest = [[(1 - sum(row)) * int(i == j) for j in range(3)] for i, row in enumerate(matrix)]
    ours = timed(lambda: lambda: cm.HMM({0: matrix, 1: rest}).power(0, cm.n))
    return Outcome(
        ours,
        timed(lambda: peers.sympy_power(matrix), limit=15),
        ours.answer.subs(cm.n, 7) == sympy.Matrix(matrix) ** 7,
    )


def equal_processes():
    small = models.two_edges(100)
    large = models.split_in_two(small)
    return race(
        lambda: lambda: bool(cm.prove(cm.HMM.from_edges(small), cm.HMM.from_edges(large))),
        lambda: peers.sofic_equal(small, large),
        lambda a, b: a and b,
    )


def larger_equal_processes():
    def proved(size):
        small = models.two_edges(size)
        large = models.split_in_two(small)
        return lambda: lambda: cm.prove(cm.HMM.from_edges(small), cm.HMM.from_edges(large))

    # Each certificate is checked after the clock has stopped.
    return race(proved(500), proved(100), lambda a, b: a and b and a.check() and b.check())


def large_machine():
    edges = models.two_edges(10_000)
    return race(
        lambda: lambda: float(cm.HMM.from_edges(edges).entropy_rate().evalf(15)),
        lambda: peers.scipy_entropy_rate(edges),
        lambda a, b: abs(a - b) < 1e-11,
    )


def mess3():
    edges = cm.catalog.mess3(0.05, 0.85).edges()
    return race(
        lambda: lambda: cm.HMM.from_edges(edges).entropy_rate().interval(1e-7),
        lambda: peers.birch_bounds(0.05, 0.85, 1e-7),
        lambda a, b: a[0] <= b[1] and b[0] <= a[1],
    )


def against_birch(edges, width, length):
    return race(
        lambda: lambda: cm.HMM.from_edges(edges).entropy_rate().interval(width),
        lambda: peers.birch_bounds_at(edges, length),
        lambda a, b: b[0] <= a[0] and a[1] <= b[1],
    )


def noisy_grid():
    values, edges = np.linspace(0.02, 0.48, 100), models.noisy_chain(p, q)

    def ours():
        return cm.lambdify((p, q), cm.HMM.from_edges(edges).entropy_rate())(values[:, None], values)

    return race(
        lambda: ours,
        lambda: peers.simulated_noisy_chains(values, 10_000),
        lambda a, b: np.abs(a - b).max() < 0.05 and abs((a - b).mean()) < 2e-4,
    )


def beliefs():
    symbols = cm.catalog.mess3(0.05, 0.85).sample((1000, 1000), seed=1)
    matrices = cm.to_numpy(cm.catalog.mess3(0.05, 0.85))
    return race(
        lambda: lambda: cm.catalog.mess3(0.05, 0.85).beliefs(symbols),
        lambda: lambda: peers.einsum_beliefs(matrices, symbols),
        lambda a, b: np.abs(a - b).max() < 1e-12,
    )


def slow_excess():
    edges = models.eight_states()
    return race(
        lambda: lambda: cm.HMM.from_edges(edges).excess_entropy().interval(1e-8),
        lambda: peers.block_excess(edges, 22),
        lambda a, b: 0 < a[0] - b < 1e-3,
    )


def reconstruction():
    from reconstruction import s12

    ours, peer, agree = timed(lambda: s12, repeat=False, limit=300).answer
    return Outcome(Timed(ours), Timed(peer), agree)


def process_seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def against_imports(*arguments):
    """Whole processes, in turn with one that only imports sympy and numpy."""
    runs = [
        (process_seconds(*arguments), process_seconds("-c", "import sympy, numpy"))
        for _ in range(7)
    ]
    return Outcome(*(Timed(statistics.median(column)) for column in zip(*runs, strict=True)), None)


def slowest_derivation():
    def seconds(name):
        return min(process_seconds("-m", "exactcm", "derive", name) for _ in range(3))

    name = max(cm.catalog.names(), key=seconds)
    print(f"The slowest catalog model is {name}.", file=sys.stderr)
    return against_imports("-m", "exactcm", "derive", name)


def continuous_parts():
    limit = cm.catalog.continuous_sns().continuous_limit("dt")
    return [
        limit.statistical_complexity().finite,
        limit.entropy_rate().finite,
        limit.excess_entropy(),
    ]


class Target(NamedTuple):
    name: str
    work: str
    peer: str
    #: How many times faster to be. A negative number is how many times as long we may take.
    goal: float
    run: Callable[[], Outcome]


def proved_maximum():
    """The peer gets its numpy function ready made, and finds about eight digits."""

    def rate():
        return source(p, p).entropy_rate()

    def ours():
        quantity = rate()
        return lambda: float(cm.maximise(quantity, p=(0.01, 1)).value)

    def peer():
        return peers.differential_evolution(cm.lambdify(p, rate()), (0.01, 1))

    return race(ours, peer, lambda a, b: abs(a - b) < 1e-8)


def source_grid(values, peer=peers.numpy_sums, others=None):
    return lambda: on_grid(values, lambda: measures(source(p, q)), peer, others)


TARGETS = [
    Target(
        "S1",
        "Cμ, hμ, E on a 100 by 100 grid",
        "numpy sums",
        15,
        source_grid(np.linspace(0.01, 0.99, 100)),
    ),
    Target(
        "S2",
        "the same, 40 by 40, down to 1e-4",
        "numpy sums",
        1000,
        source_grid(np.geomspace(1e-4, 0.9, 40)),
    ),
    Target(
        "S3",
        "Cμ, hμ, E to 50 digits",
        "mpmath.nsum",
        5,
        lambda: to_digits(50, 3, peers.mpmath_nsum),
    ),
    Target(
        "S4", "Cμ to 1,000 digits", "mpmath.fsum", 2, lambda: to_digits(1000, 1, peers.mpmath_fsum)
    ),
    Target("S5", "30 digits at rates of 1e-6", "ours at 1e-2", -10, slow_rates),
    Target("S6", "symbolic stationary, 30 states", "Storm", 50, symbolic_stationary),
    Target("S7", "rational stationary, 1,000 states", "DomainMatrix", 8, rational_stationary),
    *(
        Target(
            "S8",
            f"symbolic Cμ, hμ, E of {name}",
            "sofic",
            100,
            lambda name=name: symbolic_measures(name),
        )
        for name in ("golden_mean", "even", "rip")
    ),
    Target("S9", "closed form of a 3 by 3 power", "sympy", 100, matrix_power),
    Target("S10", "equal processes, 100 and 200 states", "sofic", 2, equal_processes),
    Target("S11", "hμ of Mess3 to 1e-7", "Birch in numpy", 2, mess3),
    Target("S12", "reconstruction from 10^6 symbols", "sofic", 200, reconstruction),
    Target(
        "S13",
        "import exactcm",
        "import sympy, numpy",
        -1.3,
        lambda: against_imports("-c", "import exactcm"),
    ),
    Target(
        "S14",
        "hμ of Mess3 to 1e-13",
        "Birch at length 13",
        2,
        lambda: against_birch(cm.catalog.mess3(0.05, 0.85).edges(), 1e-13, 13),
    ),
    Target(
        "S15",
        "hμ of a noisy chain to 1e-50",
        "Birch at length 23",
        2,
        lambda: against_birch(models.noisy_chain(Fraction(1, 100), Fraction(1, 5)), 1e-50, 23),
    ),
    Target("S16", "hμ of 100 by 100 noisy chains", "10,000 simulated steps", 2, noisy_grid),
    Target(
        "S17",
        "the grid of S1",
        "a C loop",
        2,
        source_grid(np.linspace(0.01, 0.99, 100), peers.c_loop),
    ),
    Target(
        "S17",
        "the same, with q moved by 0.001",
        "a C loop",
        2,
        source_grid(np.linspace(0.01, 0.99, 100), peers.c_loop, np.linspace(0.011, 0.991, 100)),
    ),
    Target(
        "S18",
        "hμ of the golden mean at 10^6 points",
        "sympy.lambdify",
        -2,
        lambda: closed_form([np.linspace(0.001, 0.999, 10**6)]),
    ),
    Target(
        "S19",
        "the same, in 1,000 calls at one point",
        "sympy.lambdify",
        -10,
        lambda: closed_form(np.linspace(0.001, 0.999, 1000).tolist()),
    ),
    Target("S20", "beliefs along 1,000 by 1,000 symbols", "an einsum for each step", 2, beliefs),
    Target("S21", "E of an 8-state machine to 1e-8", "blocks of length 22", 2, slow_excess),
    Target("S22", "hμ of 10,000 states to 15 digits", "scipy spsolve", 4, large_machine),
    Target(
        "S23", "equal processes, 500 and 1,000 states", "ours in S10", -10, larger_equal_processes
    ),
    Target("ising", "Cμ, hμ, E of the Ising chain, 100 by 100", "batched numpy eig", 2, ising_grid),
    *(
        Target(name, f"30 digits of a {name} law", peer, 2, partial(renewal, law, name))
        for name, law, peer in [
            ("Poisson", "3^n*exp(-3)/n!", "mpmath.nsum"),
            ("power", "(n + 1)^-3/zeta(3)", "mpmath.nsum"),
            ("gamma", "t^(3/2)*exp(-t)/gamma(5/2)", "mpmath.quad"),
        ]
    ),
    Target(
        "rates",
        "continuous limits, 100 by 100 rates",
        "scipy quad",
        20,
        lambda: on_grid(np.geomspace(0.1, 10, 100), continuous_parts, peers.scipy_quad),
    ),
    Target("enumerate", "the 35,186 machines of five states", "sofic", 5, enumeration),
    Target("compare", "1,476 machines on 10^5 symbols", "sofic", 5, comparison),
    Target("maximum", "the greatest hμ at q = p", "differential_evolution", 1, proved_maximum),
    Target("derive", "the slowest catalog model", "import sympy, numpy", -3, slowest_derivation),
]


def main(names):
    # As an install does, so that imports are not timed while they compile.
    compileall.compile_dir(cm.__path__[0], quiet=1)
    print(
        "| | Work | Ours | Peer | Its time | Ratio | Target | Met | Answers |\n" + "|---" * 9 + "|"
    )
    failed = False
    for name, work, peer_name, goal, run in TARGETS:
        if names and name not in names:
            continue
        ours, peer, agree = run()
        ratio, over = peer.seconds / ours.seconds, "over " * peer.stopped
        shown = (
            f"{over}{ratio:,.{1 if ratio < 100 else 0}f}x"
            if goal > 0
            else f"{1 / ratio:.2f} as long"
        )
        met = ratio >= (goal if goal > 0 else -1 / goal)
        cells = [
            name,
            work,
            duration(ours.seconds),
            peer_name,
            over + duration(peer.seconds),
            shown,
        ]
        cells += [f"{goal:,}x" if goal > 0 else f"{-goal} as long", "yes" if met else "no"]
        print(
            "| "
            + " | ".join([*cells, "" if agree is None else "agree" if agree else "DIFFER"])
            + " |",
            flush=True,
        )
        failed |= agree is not None and not agree
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
