"""Every kind of public call at three sizes, with peak memory: `python benchmarks/breadth.py [WORD ...]`.

The words choose rows by name. A call that is refused shows how long the refusal took.
"""

import compileall
import io
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import models
import numpy as np
from timing import duration, timed

import exactcm as cm

build = cm.HMM.from_edges
ROWS = []


def row(name, *sizes):
    """The function gets a size, prepares, and returns the work to be timed."""
    return lambda prepare: ROWS.append((name, sizes, prepare))


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def digits(edges):
    return lambda: [m.evalf(20) for m in measures(build(edges))]


def on(make, call):
    def prepare(size):
        subject = make(size)
        return lambda: call(subject)

    return prepare


def machine(size):
    return build(models.two_edges(size, seed=3))


def doubled_ring(size):
    """Twice `size` states that minimise to `size`, with short jumps, so that its weights are cheap."""
    edges = [
        (a, b if not x else max(a - b % 4, 0), x, p)
        for a, b, x, p in models.two_edges(size, seed=3)
    ]
    return build([(a + k * size, b + (k ^ x) * size, x, p) for a, b, x, p in edges for k in (0, 1)])


def hidden(size):
    return build(models.syncable(size, 2, seed=6))


def symbolic(count):
    return build(models.with_parameters(models.syncable(count + 1, 2, seed=7, degree=1), count))


def sns(_):
    return cm.catalog.sns("2/7", "3/11")


def compiled(model):
    return cm.lambdify(model.parameters, measures(model))


def square(model):
    def prepare(side):
        function, values = compiled(model()), np.linspace(0, 1, side)
        return lambda: function(values[1:, None], values)

    return prepare


def command(*arguments):
    return lambda: subprocess.run(
        [sys.executable, "-m", "exactcm", *arguments], check=True, stdout=subprocess.DEVNULL
    )


def saved(model):
    path = Path(tempfile.mkdtemp()) / "model.csv"
    cm.save(model, path)
    return path


STATES, HIDDEN = (10, 1_000, 10_000), (2, 10, 100)
row("from_edges, states", *STATES)(on(models.two_edges, build))
row("minimise, states", *STATES)(on(doubled_ring, lambda m: m.epsilon_machine().states))
row("minimise a random graph, states", *STATES)(on(machine, lambda m: m.epsilon_machine().states))
row("Cμ and hμ of a ring, states", *STATES)(
    on(doubled_ring, lambda m: [float(m.statistical_complexity()), float(m.entropy_rate())])
)
row("Cμ and hμ of a random graph, states", *STATES)(
    on(machine, lambda m: [float(m.statistical_complexity()), float(m.entropy_rate())])
)
row("orders and synchronisation, states", *STATES)(
    on(machine, lambda m: [m.markov_order(), m.cryptic_order(), m.is_exactly_synchronising()])
)
row("E and anatomy of a Markov chain, order", 1, 9, 10)(
    on(
        lambda k: cm.catalog.markov_chain(
            k, {f"{i:0{k}b}": Fraction(1 + i * i % 7, 9) for i in range(2**k)}
        ),
        lambda m: list(map(float, m.anatomy().values())),
    )
)
row("print a machine, states", *STATES)(on(lambda size: machine(size).epsilon_machine(), repr))
row("LaTeX of a model, states", *STATES)(on(machine, cm.latex))
row("save and load, states", *STATES)(on(machine, lambda m: cm.load(saved(m))))
row("prove two models equal, states", 10, 50, 500)(
    on(
        lambda k: (machine(k), build(models.split_in_two(models.two_edges(k, seed=3)))),
        lambda pair: cm.prove(*pair).check(),
    )
)
row("syncable, 20 digits, hidden states", *HIDDEN)(
    lambda size: digits(models.syncable(size, 2, seed=5))
)
row("the same with 3 symbols", *HIDDEN)(lambda size: digits(models.syncable(size, 3, seed=5)))
row("the same with 10 symbols", *HIDDEN)(lambda size: digits(models.syncable(size, 10, seed=5)))
row("the same with 17-digit floats, 3 symbols", *HIDDEN)(
    lambda size: digits(models.syncable(size, 3, seed=5, floats=True))
)
row("closed form of π, hidden states", *HIDDEN)(
    on(hidden, lambda m: m.epsilon_machine().families[0].pi.closed_form(cm.n))
)
row("matrix power, hidden states", 2, 5, 20)(on(hidden, lambda m: m.power(0, cm.n)))
row("resolvent and dimension, hidden states", *HIDDEN)(
    on(hidden, lambda m: (m.resolvent(0), m.dimension()))
)
row("print machine and measures, hidden states", *HIDDEN)(
    on(lambda k: [(m := hidden(k)).epsilon_machine(), *measures(m)], repr)
)
row("mixed states and T, hidden states", *HIDDEN)(
    on(hidden, lambda m: (m.mixed_states(), float(m.transient_information())))
)
row("bidirectional complexity, hidden states", *HIDDEN)(
    on(hidden, lambda m: float(m.bidirectional_machine().statistical_complexity()))
)
row("anatomy to 1e-9, hidden states", *HIDDEN)(
    on(hidden, lambda m: m.anatomy().r_mu.interval(1e-9))
)
row("power spectrum, hidden states", *HIDDEN)(on(hidden, lambda m: m.power_spectrum()))
row("runs equal their reversal, hidden states", 4, 50, 500)(
    on(hidden, lambda m: cm.prove(m.sequence("1 0^n"), m.reverse().sequence("1 0^n")).check())
)
row("the same, by its recurrence", 4, 50, 500)(
    on(
        hidden,
        lambda m: cm.prove(
            m.sequence("1 0^n"), build(m.reverse().edges()).sequence("1 0^n")
        ).check(),
    )
)


@row("the same, fully symbolic, states", 2, 4, 8)
def _(size):
    free = [[f"t{i}_{j}" for j in range(1, size)] for i in range(size)]
    model = cm.HMM.from_partition(
        [[f"1 - {' - '.join(line)}", *line] for line in free], [0] + [1] * (size - 1)
    )
    return lambda: cm.prove(model.sequence("0 1^n"), model.reverse().sequence("0 1^n")).check()


row("formulas of the measures, parameters", 1, 4, 12)(
    on(symbolic, lambda m: [q.expr for q in measures(m)])
)
row("special values, parameters", 1, 4, 12)(on(symbolic, lambda m: m.epsilon_machine().conditions))
row("lambdify itself, parameters", 1, 4, 12)(on(symbolic, compiled))
row("one scalar call, parameters", 1, 4, 12)(
    on(
        lambda k: (compiled(symbolic(k)), [0.3 + i / 37 for i in range(k)]),
        lambda pair: pair[0](*pair[1]),
    )
)
row("10,000 random points, parameters", 1, 4, 12)(
    on(
        lambda k: (
            compiled(symbolic(k)),
            np.random.default_rng(0).uniform(0.05, 0.95, (k, 10_000)),
        ),
        lambda pair: pair[0](*pair[1]),
    )
)
row("grid with edges, side", 11, 316, 1_000)(square(cm.catalog.sns))
row("grid with a merging diagonal, side", 11, 316, 1_000)(square(cm.catalog.markov_chain))
row("grid with joining runs, side", 11, 101, 316)(
    square(lambda: cm.catalog.ternary_syncable(r="1/3"))
)
row("sweep, side", 11, 316, 1_000)(
    lambda side: (
        lambda: cm.sweep(
            measures(cm.catalog.sns()), dict.fromkeys("pq", np.linspace(0.01, 1, side))
        )
    )
)
row("E, digits", 30, 300, 3_000)(lambda count: lambda: sns(0).excess_entropy().evalf(count))
row("E to 30 digits, one over the rate", 10**3, 10**6, 10**12)(
    lambda k: lambda: cm.catalog.sns(Fraction(1, k), Fraction(3, k)).excess_entropy().evalf(30)
)
row("block entropy, length", 10, 1_000, 10_000)(
    lambda length: lambda: float(sns(0).block_entropy(length))
)
row("word probability, length", 10, 10_000, 100_000)(
    on(lambda k: sns(0).sample(k, seed=1), lambda word: sns(0).probability(word))
)
row("sample, length", 100, 10**6, 10**7)(lambda length: lambda: sns(0).sample(length, seed=1))
row("bounds on hμ of Mess3, digits", 4, 9, 14)(
    lambda k: lambda: cm.catalog.mess3(0.1, 0.7).entropy_rate().interval(10.0**-k)
)
row("bounds on E of Mess3, digits", 3, 7, 11)(
    lambda k: lambda: cm.catalog.mess3(0.1, 0.7).excess_entropy().interval(10.0**-k)
)
row("continuous limit, 20 digits, hidden states", 2, 5, 20)(
    lambda size: (
        lambda: (
            cm.catalog.biased_states(size, 1, 2).continuous_limit("dt").excess_entropy().evalf(20)
        )
    )
)
row("exp(Q dt), 20 digits, hidden states", 2, 5, 20)(
    lambda size: lambda: cm.catalog.biased_states(size, 1, 2, 1, "exp").excess_entropy().evalf(20)
)
row("exactcm derive on a file, hidden states", *HIDDEN)(
    lambda size: command("derive", saved(hidden(size)))
)


def data(length):
    return cm.catalog.rip("1/3", "1/4").sample(length, seed=2)


def data_file(length):
    path = Path(tempfile.mkdtemp()) / "data.txt"
    path.write_bytes((data(length) + ord("0")).astype(np.uint8).tobytes())
    return path


def plotted(quantity, side):
    values = np.linspace(0.01, 1, side)
    cm.plot(quantity, p=values, q=values).figure.savefig(io.BytesIO())


LENGTHS = (10**4, 10**6, 10**7)
row("reconstruct, with intervals, symbols", *LENGTHS)(
    on(data, lambda x: cm.reconstruct(x).intervals())
)
row("read_symbols, symbols", *LENGTHS)(on(data_file, cm.read_symbols))
row("exactcm reconstruct, symbols", *LENGTHS)(
    lambda length: command("reconstruct", data_file(length))
)
row("a rival and its report, history length", 2, 8, 12)(
    lambda length: lambda: repr(cm.rival(sns(0), lambda h: h.count(h[-1]) % 3, length).report())
)
row("prediction frontier, states", 3, 10, 30)(
    lambda order: lambda: cm.prediction_frontier(cm.catalog.rk_golden_mean(order - 1, 1, "1/3"))
)
row("from_word_probabilities, states", 2, 4, 6)(
    on(machine, lambda m: cm.from_word_probabilities(m.probability, m.alphabet).model)
)
row("TikZ, states", 3, 6, 60)(on(machine, cm.tikz))
row("DOT, states", 10, 100, 1_000)(on(machine, cm.dot))
row("exactcm draw to SVG, states", 3, 10, 100)(
    lambda size: command("draw", path := saved(machine(size)), "-o", path.with_suffix(".svg"))
)
row("plot a map, side", 10, 100, 316)(
    lambda side: lambda: plotted(cm.catalog.sns().excess_entropy(), side)
)


def cell(prepare, size):
    def guarded():
        try:
            work = prepare(size)
        except cm.Undecided:
            return lambda: "set-up refused, "

        def attempt():
            try:
                work()
            except cm.Undecided:
                return "refused in "
            return ""

        return attempt

    run = timed(guarded, repeat=False, limit=90)
    if run.stopped:
        return f"{size:,}: over {duration(run.seconds)}"
    return f"{size:,}: {run.answer}{duration(run.seconds)}, {run.megabytes:.0f} MB"


def main(words):
    compileall.compile_dir(cm.__path__[0], quiet=1)
    print("| Call, and what grows | Small | Large | Larger |\n|---|---|---|---|")
    for name, sizes, prepare in ROWS:
        if not words or any(word in name for word in words):
            print(
                f"| {name} | " + " | ".join(cell(prepare, size) for size in sizes) + " |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
