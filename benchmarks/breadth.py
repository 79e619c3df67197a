"""Every kind of public call at three sizes: `python benchmarks/breadth.py [--cap SECONDS] [WORD ...]`.

The words choose rows by name. Each cell is one run in a child process, which is stopped at a cap on its CPU time.
A call that is refused shows how long the refusal took.
"""

import argparse
import compileall
import io
import subprocess
import sys
import tempfile
from fractions import Fraction
from itertools import islice
from pathlib import Path

import models
import numpy as np
from timing import capped, duration

import exactcm as cm

build = cm.HMM.from_edges
ROWS = []


def rows(grows, sizes, make, calls):
    """`make` gets a size and is not timed. Each of the named `calls` gets what it made."""
    ROWS.extend((f"{name}; {grows}", sizes, make, call) for name, call in calls.items())


def measures(model):
    return [model.statistical_complexity(), model.entropy_rate(), model.excess_entropy()]


def digits(*quantities):
    return [quantity.evalf(20) for quantity in quantities]


def bounds(*quantities):
    return [quantity.interval(1e-6) for quantity in quantities]


def scratch(name):
    return Path(SCRATCH.name) / name


def saved(model):
    cm.save(model, path := scratch("model.csv"))
    return path


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "exactcm", *arguments], check=True, stdout=subprocess.DEVNULL
    )


def drawn(axes):
    axes.figure.savefig(io.BytesIO())


def machine(size):
    return build(models.two_edges(size, seed=31))


def hidden(size, symbols=2, floats=False):
    return build(models.syncable(size, symbols, seed=32, floats=floats))


def dense(size, seed=33, **options):
    return build(models.dense(size, seed=seed, **options))


def symbolic(count):
    return build(models.with_parameters(models.syncable(count + 1, 2, seed=7, degree=1), count))


def chain(size):
    """A binary Markov chain with `size` histories, a power of two."""
    order = size.bit_length() - 1
    return cm.catalog.markov_chain(
        order, {f"{i:0{order}b}": Fraction(1 + i * i % 7, 9) for i in range(size)}
    )


def sns():
    return cm.catalog.sns("2/7", "3/11")


def source():
    return cm.catalog.markov_chain(1, {"0": "2/7", "1": "3/5"})


def data(length):
    return cm.catalog.rip("1/3", "1/4").sample(length, seed=2)


def data_file(length):
    scratch("data.txt").write_bytes((data(length) + ord("0")).astype(np.uint8).tobytes())
    return scratch("data.txt")


def compiled(model):
    return cm.lambdify(model.parameters, measures(model))


def square(function, side):
    values = np.linspace(0, 1, side)
    return function(values[1:, None], values)


def hazard(size):
    model = hidden(size)
    return model.sequence("1 0^n 1") / model.sequence("1 0^n")


def one_parameter(size):
    return build(models.with_parameters(models.two_edges(size, seed=34), 1)).entropy_rate()


def generalised(size):
    """A dense model in a basis that gives it negative entries."""
    model = dense(size)
    basis = np.eye(size, dtype=int) + 3 * np.eye(size, k=1, dtype=int) * (np.arange(size) % 2)
    inverse = 2 * np.eye(size, dtype=int) - basis
    return {x: (basis @ np.array(model.matrix(x)) @ inverse).tolist() for x in model.alphabet}


def semi_markov(size):
    laws = [f"{k + 2}^2*t*exp(-{k + 2}*t)" for k in range(size)]
    return cm.SemiMarkov([(k, (k + 1) % size, k % 2, 1, law) for k, law in enumerate(laws)])


def same(size):
    return size


def sized(make):
    """For rows whose subject is fixed, and whose call takes the size."""
    return lambda size: (make(), size)


rows(
    "edges of a random machine, states",
    (10, 1_000, 10_000),
    models.two_edges,
    {"from_edges": build},
)
rows(
    "random machine, states",
    (10, 1_000, 10_000),
    machine,
    {
        "minimise and print": lambda m: repr(m.epsilon_machine()),
        "Cμ and hμ": lambda m: [float(m.statistical_complexity()), float(m.entropy_rate())],
        "orders and synchronisation": lambda m: [
            m.markov_order(),
            m.cryptic_order(),
            m.is_exactly_synchronising(),
        ],
        "predicates": lambda m: [
            m.is_unifilar(),
            m.is_counifilar(),
            m.is_irreducible(),
            m.period(),
            m.components(),
        ],
        "LaTeX and DOT": lambda m: [cm.latex(m), cm.dot(m)],
        "save and load": lambda m: cm.load(saved(m)),
        "networkx and relabel": lambda m: cm.from_networkx(cm.to_networkx(m)).relabel({0: "a"}),
    },
)
rows(
    "random machine, states",
    (10, 100, 1_000),
    machine,
    {
        "synchronising word": lambda m: m.synchronising_word(),
        "stationary and reverse": lambda m: [dict(m.stationary()), m.reverse()],
        "is_reversible": lambda m: m.is_reversible(),
        "dimension": lambda m: m.dimension(),
        "words and block entropy at 8": lambda m: [
            m.word_distribution(8),
            float(m.block_entropy(8)),
        ],
        "mutual information at lag 10": lambda m: float(m.mutual_information(10)),
        "crypticity(3)": lambda m: float(m.crypticity(3)),
        "autocorrelation": lambda m: m.autocorrelation()[10],
        "E to 1e-3": lambda m: m.excess_entropy().interval(1e-3),
        "topological entropy": lambda m: float(m.topological_entropy()),
        "Rényi rate": lambda m: float(m.renyi_entropy_rate(2)),
        "relative entropy rate": lambda m: float(cm.relative_entropy_rate(m, source())),
        "hμ of a product": lambda m: float(cm.product(m, source()).entropy_rate()),
        "beliefs and likelihood of 1,000 symbols": lambda m: [
            m.beliefs(x := m.sample_path(1000, 1).symbols),
            m.log_likelihood(x),
        ],
        "exact belief after 100 symbols": lambda m: m.belief(m.sample(100, 1)),
        "to_numpy": cm.to_numpy,
    },
)
rows(
    "random machine, states",
    (5, 50, 500),
    machine,
    {
        "quantum complexity": lambda m: float(m.quantum_complexity()),
        "quantum complexity at 3": lambda m: float(m.quantum_complexity(3)),
        "prove equal to its split": lambda m: cm.prove(
            m, build(models.split_in_two(m.edges()))
        ).check(),
        "prediction frontier": cm.prediction_frontier,
    },
)
rows(
    "random machine, states",
    (3, 6, 60),
    machine,
    {
        "from_word_probabilities": lambda m: (
            cm.from_word_probabilities(m.probability, m.alphabet).model
        ),
        "mixed states": lambda m: m.mixed_states(),
        "TikZ": cm.tikz,
        "exactcm draw": lambda m: command("draw", saved(m), "-o", scratch("model.svg")),
    },
)
rows(
    "weights of a random graph, states",
    (3, 10, 30),
    lambda k: [(a, b, x, int(10 * p) + a % 3) for a, b, x, p in models.two_edges(k, 36)],
    {
        "from_weights and hμ": lambda edges: float(cm.HMM.from_weights(edges).entropy_rate()),
    },
)
rows(
    "Markov chain, histories",
    (2, 512, 4_096),
    chain,
    {"E and σμ": lambda m: [float(m.excess_entropy()), float(m.anatomy().sigma_mu)]},
)
rows(
    "Markov chain, histories",
    (2, 64, 512),
    chain,
    {
        "T and S": lambda m: [
            float(m.transient_information()),
            float(m.synchronisation_information()),
        ],
        "irreversibility": lambda m: float(m.causal_irreversibility()),
        "bidirectional machine": lambda m: float(
            m.bidirectional_machine().statistical_complexity()
        ),
        "block entropy at every length": lambda m: m.block_entropy(cm.n).expr,
    },
)
rows(
    "syncable, hidden states",
    (2, 10, 100),
    hidden,
    {
        "Cμ, hμ and E": lambda m: digits(*measures(m)),
        "closed form of π": lambda m: m.epsilon_machine().families[0].pi.closed_form(cm.n),
        "resolvent": lambda m: m.resolvent(0),
        "print machine and measures": lambda m: repr([m.epsilon_machine(), *measures(m)]),
        "mixed states, T and S": lambda m: [
            m.mixed_states(),
            float(m.transient_information()),
            float(m.synchronisation_information()),
        ],
        "bidirectional machine": lambda m: float(
            m.bidirectional_machine().statistical_complexity()
        ),
        "anatomy": lambda m: bounds(m.anatomy().r_mu),
        "power spectrum": lambda m: m.power_spectrum(),
        "Rényi rate": lambda m: bounds(m.renyi_entropy_rate("1/2")),
        "quantum complexity": lambda m: bounds(m.quantum_complexity()),
        "generating function and sum": lambda m: [
            (s := m.sequence("1 0^n")).generating_function(),
            s.recurrence(),
            s.sum(),
        ],
        "prove runs equal their reversal": lambda m: cm.prove(
            m.sequence("1 0^n"), build(m.reverse().edges()).sequence("1 0^n")
        ).check(),
        "exactcm derive": lambda m: command("derive", saved(m)),
    },
)
rows(
    "syncable with 10 symbols, hidden states",
    (2, 10, 100),
    lambda k: hidden(k, 10),
    {"Cμ, hμ and E": lambda m: digits(*measures(m))},
)
rows(
    "syncable in floats, hidden states",
    (2, 10, 100),
    lambda k: hidden(k, 3, True),
    {"Cμ, hμ and E": lambda m: digits(*measures(m))},
)
rows("syncable, hidden states", (2, 5, 20), hidden, {"matrix power": lambda m: m.power(0, cm.n)})
rows(
    "hazard, hidden states",
    (2, 14, 40),
    hazard,
    {
        "print asymptotics": lambda h: repr(h.asymptotics()),
        "limit": lambda h: h.limit(),
        "prove_increasing": lambda h: bool(cm.prove_increasing(h)),
    },
)
rows(
    "dense, hidden states",
    (3, 10, 100),
    dense,
    {
        "hμ and E": lambda m: bounds(m.entropy_rate(), m.excess_entropy()),
        "Cμ": lambda m: m.statistical_complexity().interval(),
        "Lyapunov exponents": lambda m: repr(m.lyapunov_exponents()),
        "complexity dimension": lambda m: repr(m.complexity_dimension()),
        "estimate of hμ": lambda m: m.entropy_rate().estimate(1),
        "relative entropy rate": lambda m: bounds(cm.relative_entropy_rate(source(), m)),
        "Rényi rate": lambda m: bounds(m.renyi_entropy_rate(2)),
        "ε-machine": lambda m: m.epsilon_machine(),
        "Markov order": lambda m: m.markov_order(),
    },
)
rows(
    "dense of rank 2, hidden states",
    (3, 6, 60),
    lambda k: dense(k, rank=2),
    {"hμ": lambda m: bounds(m.entropy_rate())},
)
rows(
    "dense of rank 2 in floats, hidden states",
    (3, 6, 60),
    lambda k: models.dense(k, rank=2, floats=True),
    {"hμ": lambda e: bounds(build(e).entropy_rate())},
)
rows(
    "small random models, count",
    (1, 10, 100),
    lambda k: [build(models.sparse(5000 + i)) for i in range(k)],
    {
        "hμ": lambda ms: [m.entropy_rate() for m in ms],
    },
)
rows(
    "two dense in floats, hidden states",
    (3, 6, 60),
    lambda k: [dense(k, seed, floats=True) for seed in (1, 2)],
    {
        "mixture": lambda ms: cm.mixture([("1/2", m) for m in ms]).weights,
    },
)
rows(
    "mixture, components",
    (2, 30, 300),
    lambda k: [(1, cm.catalog.golden_mean(Fraction(i + 1, k + 1))) for i in range(k)],
    {
        "Cμ, hμ and E": lambda parts: digits(*measures(cm.mixture(parts, normalize=True))),
        "posteriors": lambda parts: (m := cm.mixture(parts, normalize=True)).posteriors(
            m.sample(1000, 1)
        ),
    },
)
rows(
    "generalised, states",
    (2, 6, 60),
    generalised,
    {
        "build": lambda T: cm.HMM.generalised(T).positivity,
        "hμ to 1e-3": lambda T: cm.HMM.generalised(T).entropy_rate().interval(1e-3),
    },
)
rows(
    "random channel, states",
    (3, 100, 1_000),
    lambda k: cm.Transducer.from_edges(models.channel(k)),
    {
        "ε-transducer and composition": lambda t: t.then(
            cm.catalog.delay_channel(1)
        ).epsilon_transducer(),
        "complexity": lambda t: float(t.statistical_complexity(source())),
        "transfer entropy to 1e-2": lambda t: t.transfer_entropy(source()).interval(1e-2),
    },
)
rows(
    "delay channel, delay",
    (2, 10, 14),
    cm.catalog.delay_channel,
    {
        "information rate": lambda t: float(t.information_rate(source())),
        "transfer entropy": lambda t: float(t.transfer_entropy(source())),
    },
)
rows(
    "syncable, parameters",
    (1, 4, 12),
    symbolic,
    {
        "formulas": lambda m: [q.expr for q in measures(m)],
        "special values": lambda m: m.epsilon_machine().conditions,
        "lambdify": compiled,
    },
)
rows(
    "syncable, parameters",
    (1, 4, 12),
    lambda k: (compiled(symbolic(k)), np.random.default_rng(0).uniform(0.05, 0.95, (k, 10_000))),
    {
        "10,000 random points": lambda pair: pair[0](*pair[1]),
    },
)
rows(
    "hμ in one parameter, states",
    (3, 10, 100),
    one_parameter,
    {
        "formula and LaTeX": lambda h: cm.latex(h.formula()),
        "subs and diff": lambda h: digits(h.subs(p0="1/3"), h.diff("p0").subs(p0="1/3")),
        "limit and series": lambda h: [h.limit("p0", 0).expr, h.series("p0", 0, 2)],
        "maximise": lambda h: cm.maximise(h, p0=(0, 1)).value.evalf(10),
        "roots": lambda h: cm.roots(h - h.subs(p0="1/7"), p0=(0.01, 0.99)),
        "prove_inequality": lambda h: cm.prove_inequality(h, 1, p0=(0, 1)).check(),
    },
)
rows(
    "Ising chain, parameters",
    (1, 2, 3),
    lambda k: dict(islice({"T": (0.5, 3), "B": (0.1, 1), "J": (0.5, 1)}.items(), k)),
    {
        "maximise E": lambda box: cm.maximise(
            cm.catalog.ising(**{x: 1 for x in "JB" if x not in box}).excess_entropy(), **box
        ).value.evalf(10),
    },
)
rows(
    "side",
    (11, 316, 1_000),
    sized(lambda: compiled(cm.catalog.sns())),
    {"grid with edges": lambda pair: square(*pair)},
)
rows(
    "side",
    (11, 101, 316),
    sized(lambda: compiled(cm.catalog.ternary_syncable(r="1/3"))),
    {"grid with joining runs": lambda pair: square(*pair)},
)
rows(
    "side",
    (11, 101, 316),
    lambda side: dict.fromkeys("pq", np.linspace(0.01, 1, side)),
    {
        "sweep": lambda grid: cm.sweep(measures(cm.catalog.sns()), grid),
        "plot a map": lambda grid: drawn(cm.plot(cm.catalog.sns().excess_entropy(), **grid)),
    },
)
rows("digits", (30, 300, 3_000), same, {"E of a family": lambda k: sns().excess_entropy().evalf(k)})
rows(
    "digits",
    (10, 30, 300),
    same,
    {
        "E of a gamma law": lambda k: (
            cm.Renewal("t^(3/2)*exp(-t)/gamma(5/2)").excess_entropy().evalf(k)
        ),
    },
)
rows(
    "digits",
    (3, 7, 11),
    same,
    {
        "hμ and E of Mess3": lambda k: [
            q.interval(10.0**-k) for q in measures(cm.catalog.mess3(0.1, 0.7))[1:]
        ]
    },
)
rows(
    "one over the rate",
    (10**3, 10**6, 10**12),
    lambda k: cm.catalog.sns(Fraction(1, k), Fraction(3, k)),
    {"E": lambda m: digits(m.excess_entropy())},
)
rows(
    "length",
    (10, 1_000, 10_000),
    same,
    {
        "block entropy": lambda k: float(sns().block_entropy(k)),
        "mutual information": lambda k: float(sns().mutual_information(k)),
    },
)
rows(
    "length",
    (10, 10_000, 100_000),
    lambda k: sns().sample(k, seed=1),
    {
        "word probability": lambda word: sns().probability(word),
        "exact belief": lambda word: cm.catalog.noisy_chain("1/5", "1/7").belief(word),
    },
)
rows(
    "hidden states",
    (2, 5, 20),
    same,
    {
        "continuous limit": lambda k: digits(
            cm.catalog.biased_states(k, 1, 2).continuous_limit("dt").excess_entropy()
        ),
        "exp(Q dt)": lambda k: digits(cm.catalog.biased_states(k, 1, 2, 1, "exp").excess_entropy()),
    },
)
rows("states", (2, 10, 100), semi_markov, {"semi-Markov E": lambda m: float(m.excess_entropy())})
rows("symbols", (10**4, 10**6, 10**7), same, {"sample": data})
rows(
    "symbols",
    (10**4, 10**6, 10**7),
    data,
    {
        "reconstruct, with intervals": lambda x: cm.reconstruct(x).intervals(),
        "compare machines of 3 states": lambda x: cm.compare_machines(
            x, cm.enumerate_machines(3, 2)
        ).intervals(),
        "likelihood": lambda x: sns().log_likelihood(x),
    },
)
rows(
    "symbols",
    (10**4, 10**6, 10**7),
    data_file,
    {
        "read_symbols": cm.read_symbols,
        "exactcm reconstruct": lambda path: command("reconstruct", path),
    },
)
rows("states", (3, 4, 5), same, {"enumerate_machines": lambda k: list(cm.enumerate_machines(k, 2))})
rows(
    "states", (10, 100, 1_000), same, {"random_machine": lambda k: cm.random_machine(k, 2, seed=1)}
)
rows(
    "history length",
    (2, 8, 12),
    same,
    {
        "a rival and its report": lambda k: repr(
            cm.rival(sns(), lambda h: h.count(h[-1]) % 3, k).report()
        ),
        "truncated states": lambda k: float(cm.truncated_states(sns(), 2, k).complexity()),
    },
)


def cell(make, call, size, cap):
    def prepare():
        subject = make(size)

        def attempt():
            try:
                call(subject)
            except cm.Undecided:
                return "refused in "
            return ""

        return attempt

    run = capped(prepare, cap)
    if run.stopped:
        return f"{size:,}: over {duration(cap)}"
    return f"{size:,}: {run.answer}{duration(run.seconds)}, {run.megabytes:.0f} MB"


def main(words, cap):
    compileall.compile_dir(cm.__path__[0], quiet=1)
    print("| Call; what grows | Small | Large | Larger |\n|---|---|---|---|")
    for name, sizes, make, call in ROWS:
        if not words or any(word in name for word in words):
            cells = []
            for size in sizes:
                hopeless = any("over" in earlier for earlier in cells)
                cells.append("" if hopeless else cell(make, call, size, cap))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


SCRATCH = tempfile.TemporaryDirectory()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cap", type=float, default=4.0, help="CPU seconds for each cell")
    main(**vars(parser.parse_args()))
