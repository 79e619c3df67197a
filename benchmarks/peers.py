"""What users would run without exactcm. Each function prepares, and returns the work to be timed."""

import ctypes
import subprocess
import tempfile
from fractions import Fraction
from itertools import count, product
from math import exp, log2
from pathlib import Path

import mpmath
import numpy as np
import sympy


def _eta(x):
    return -x * np.log2(np.maximum(x, 1e-300))


def _source_measures(p, q):
    n = np.arange(int(40 / min(p, q)) + 1)
    rate = p * q / (p + q)
    if p == q:
        weights = p / 2 * (1 - p) ** (n - 1.0) * (1 + (n - 1) * p)
    else:
        weights = rate * (p * (1 - q) ** n - q * (1 - p) ** n) / (p - q)
    complexity, flows = _eta(weights).sum(), _eta(weights[:-1] - weights[1:])
    return complexity, flows.sum() - _eta(rate), 2 * complexity - n[1:] @ flows


def numpy_sums(ps, qs):
    return lambda: np.array([_source_measures(p, q) for p, q in product(ps, qs)]).T


def c_loop(ps, qs):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("source_measures.c"), f"{folder}/loop.so"
        options = ["-O3", "-march=native", "-ffast-math", "-shared", "-fPIC"]
        subprocess.run(["gcc", *options, source, "-o", library, "-lmvec", "-lm"], check=True)
        loop = ctypes.CDLL(library).source_measures
    loop.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_void_p]
    out = np.empty((3, len(ps) ** 2))

    def work():
        loop(ps.ctypes.data, qs.ctypes.data, len(ps), out.ctypes.data)
        return out

    return work


def golden_mean_rate():
    """With plain logarithms, and no checks."""
    p = sympy.Symbol("p")
    nats = -(p * sympy.log(p) + (1 - p) * sympy.log(1 - p)) / (2 - p)
    return sympy.lambdify(p, nats / sympy.log(2).evalf(17), "numpy")


def _mp_terms(p, q):
    p, q = (mpmath.mpf(x.numerator) / x.denominator for x in (p, q))
    rate = p * q / (p + q)

    def eta(x):
        return -x * mpmath.log(x, 2) if x > 0 else mpmath.mpf(0)

    def weight(n):
        return eta(rate * (p * (1 - q) ** n - q * (1 - p) ** n) / (p - q))

    def flow(n):
        return eta(rate * p * q * ((1 - q) ** n - (1 - p) ** n) / (p - q))

    return weight, flow, eta(rate)


def mpmath_nsum(p, q, digits):
    def work():
        with mpmath.workdps(digits):
            weight, flow, event = _mp_terms(p, q)
            sums = [
                mpmath.nsum(f, [0, mpmath.inf]) for f in (weight, flow, lambda n: (n + 1) * flow(n))
            ]
            return [str(x) for x in (sums[0], sums[1] - event, 2 * sums[0] - sums[2])]

    return work


def mpmath_renewal(name, digits):
    """Cμ, hμ and E. It is given the mean, and the tail as one of mpmath's own functions."""

    def work():
        mp = mpmath
        with mp.workdps(digits):
            k, z = mp.mpf(5) / 2, mp.zeta(3)
            c, g = mp.exp(-3), mp.gamma(k)
            mean, law, tail = {
                "Poisson": (
                    4,
                    lambda n: c * 3**n / mp.factorial(n),
                    lambda n: mp.gammainc(n, 0, 3, regularized=True) if n else mp.mpf(1),
                ),
                "power": (
                    mp.zeta(2) / z,
                    lambda n: (n + 1) ** -3 / z,
                    lambda n: mp.zeta(3, n + 1) / z,
                ),
                "gamma": (
                    k,
                    lambda t: t ** (k - 1) * mp.exp(-t) / g,
                    lambda t: mp.gammainc(k, t) / g,
                ),
            }[name]
            # nsum's default extrapolation gives this power law's Cμ to three digits only.
            options = {"method": "euler-maclaurin"} if name == "power" else {}
            total, step = (mp.quad, 0) if name == "gamma" else (mp.nsum, 1)

            def eta(x):
                return -x * mp.log(x, 2)

            stored, entropy, joint = (
                total(f, [0, mp.inf], **options)
                for f in (
                    lambda x: eta(tail(x) / mean),
                    lambda x: eta(law(x)) / mean,
                    lambda x: (x + step) * eta(law(x) / mean),
                )
            )
            return [str(x) for x in (stored, entropy, 2 * stored - joint)]

    return work


def mpmath_fsum(p, q, digits):
    def work():
        with mpmath.workdps(digits + 5):
            weight, _, _ = _mp_terms(p, q)
            count = int((digits + 5) * log2(10) / -log2(1 - min(p, q)))
            return [str(mpmath.fsum(map(weight, range(count))))]

    return work


def storm_stationary(edges, names):
    import stormpy

    rows = {}
    for source, target, _, p in edges:
        rows.setdefault(source, []).append(f"({p}):(s'={target})")
    lines = [
        "dtmc",
        *(f"const double {name};" for name in names),
        "module chain",
        f"s : [0..{len(rows) - 1}] init 0;",
    ]
    lines += [f"[] s={source} -> {' + '.join(moves)};" for source, moves in rows.items()] + [
        "endmodule"
    ]

    def work():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "chain.pm"
            path.write_text("\n".join(lines))
            program = stormpy.parse_prism_program(str(path))
        properties = stormpy.parse_properties("LRA=? [s=0]", program)
        model = stormpy.build_model[stormpy.RationalFunction](program, properties)
        return str(stormpy.model_checking(model, properties[0])[model.initial_states[0]])

    return work


def domain_matrix_stationary(edges):
    from sympy import QQ
    from sympy.polys.matrices import DomainMatrix

    def work():
        size = 1 + max(edge[0] for edge in edges)
        rows = [[QQ(-(i == j)) for i in range(size)] for j in range(size)]
        for a, b, _, p in edges:
            rows[b][a] += QQ(p.numerator, p.denominator)
        rows[-1] = [QQ(1)] * size
        right = DomainMatrix([[QQ(int(i == size - 1))] for i in range(size)], (size, 1), QQ)
        first = DomainMatrix(rows, (size, size), QQ).lu_solve(right)[0, 0].element
        return Fraction(int(first.numerator), int(first.denominator))

    return work


def sofic_measures(edges):
    from sofic.examples.epsilon_machines import from_symbol_matrices
    from sofic.generators.bidirectional_epsilon_machine import BidirectionalEpsilonMachine

    def work():
        states = sorted({edge[0] for edge in edges})
        matrices = {x: np.zeros((len(states), len(states)), dtype=object) for x in (0, 1)}
        for a, b, x, p in edges:
            matrices[x][states.index(a), states.index(b)] = p
        machine = from_symbol_matrices(states, (0, 1), matrices)
        return [
            machine.statistical_complexity(),
            machine.entropy_rate(),
            BidirectionalEpsilonMachine.from_forward(machine).excess_entropy(),
        ]

    return work


def sofic_machines(states):
    from sofic.generators.topological_epsilon_enumeration import iter_topological_epsilon_machines

    return list(iter_topological_epsilon_machines(2, states))


def sofic_edges(machine):
    return [(x.source, x.target, x.data["emission"]) for x in machine.transitions()]


def sofic_posteriors(symbols, machines):
    from sofic.inference.bayesian.comparison import ModelComparisonEM

    def work():
        result = ModelComparisonEM(machines, symbols)
        evidences, posteriors = result.log_evidence(), result.model_probabilities()
        return {
            int(name.removeprefix("Machine-")): (evidences[name] * log2(exp(1)), posterior)
            for name, posterior in posteriors.items()
        }

    return work


def sympy_power(matrix):
    return lambda: sympy.Matrix(matrix) ** sympy.Symbol("n", integer=True, nonnegative=True)


def sofic_equal(*edge_lists):
    from sofic.examples.processes import ATTR_EMISSION, ATTR_PROB, MealyHMM

    def build(edges):
        size = 1 + max(edge[0] for edge in edges)
        chain = np.zeros((size, size))
        for a, b, _, p in edges:
            chain[a, b] += p
        start = np.linalg.solve(chain.T - np.eye(size) + 1, np.ones(size))
        model = MealyHMM(
            initial_distribution=dict(enumerate(start)), observation_alphabet=frozenset((0, 1))
        )
        for state in range(size):
            model.graph.add_state(state)
        for a, b, x, p in edges:
            model.graph.add_transition(a, b, **{ATTR_PROB: float(p), ATTR_EMISSION: x})
        return model

    return lambda: build(edge_lists[0]).is_equal_process(build(edge_lists[1]))


def scipy_entropy_rate(edges):
    """Of a unifilar model, in floats. The first state's weight is fixed, which keeps the system sparse."""
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import spsolve

    def work():
        sources, targets, _, chances = (np.array(column) for column in zip(*edges, strict=True))
        size, chances = sources.max() + 1, chances.astype(float)
        flow = csc_array((chances, (targets, sources)), shape=(size, size))
        rest = spsolve((eye_array(size, format="csc") - flow)[1:, 1:], flow[1:, [0]].toarray())
        weights = np.concatenate([[1], rest])
        return weights[sources] @ _eta(chances) / weights.sum()

    return work


def birch_bounds(x, a, width):
    """Over all words, for the three-state model whose stationary distribution is uniform."""

    def work():
        chain, emissions = (np.where(np.eye(3), own, (1 - own) / 2) for own in (1 - 2 * x, a))
        step = np.hstack([chain * emissions[:, symbol] for symbol in range(3)])
        paths, upper, lower = np.eye(3)[:, None] / 3, 0.0, log2(3)
        while True:
            paths = (paths.reshape(-1, 3) @ step).reshape(3, -1, 3)
            words = paths @ np.ones(3)
            entropies = _eta(words.sum(axis=0)).sum(), _eta(words).sum()
            high, low = entropies[0] - upper, entropies[1] - lower
            if high - low <= width:
                return low, high
            upper, lower = entropies

    return work


def _matrices(edges):
    """One matrix for each symbol, and the stationary distribution."""
    states, symbols = (sorted({edge[k] for edge in edges}) for k in (0, 2))
    matrices = np.zeros((len(symbols), len(states), len(states)))
    for source, target, symbol, probability in edges:
        matrices[symbols.index(symbol), states.index(source), states.index(target)] = probability
    balance = matrices.sum(axis=0).T - np.eye(len(states))
    balance[0] = 1
    return matrices, np.linalg.solve(balance, np.eye(len(states))[0])


def birch_bounds_at(edges, length):
    """Birch's bounds on hμ, from all words of that length."""

    def work():
        matrices, weights = _matrices(edges)
        size, step, entropies = len(weights), np.hstack(matrices), []
        paths = np.diag(weights)
        for done in range(1, length + 1):
            paths = paths.reshape(-1, size) @ step
            if done >= length - 1:
                words = (paths.reshape(-1, size) @ np.ones(size)).reshape(size, -1)
                entropies.append(np.array([_eta(words).sum(), _eta(words.sum(axis=0)).sum()]))
        return entropies[1] - entropies[0]

    return work


def block_excess(edges, length):
    """H(L) - L hμ of a unifilar model, from all words of that length. It is a lower bound on E."""

    def work():
        matrices, weights = _matrices(edges)
        size, step, rows = len(weights), np.hstack(matrices), weights
        for _ in range(length):
            rows = rows.reshape(-1, size) @ step
        rate = _eta(matrices.sum(axis=2)).sum(axis=0) @ weights
        return _eta(rows.reshape(-1, size) @ np.ones(size)).sum() - length * rate

    return work


def simulated_noisy_chains(values, steps):
    """hμ at each point of a grid, as the mean surprise along one simulated path."""

    def work():
        generator, (p, e) = np.random.default_rng(0), np.meshgrid(values, values, indexing="ij")
        belief, total = np.full(p.shape, 0.5), np.zeros(p.shape)
        keep, clear = 1 - 2 * p, 1 - 2 * e
        for _ in range(steps):
            prior = p + keep * belief
            one = e + clear * prior
            is_one = generator.random(p.shape) < one
            chance = np.where(is_one, one, 1 - one)
            belief = prior * np.where(is_one, 1 - e, e) / chance
            total -= np.log2(chance)
        return total / steps

    return work


def einsum_beliefs(matrices, symbols):
    """The forward algorithm from the uniform belief, on all sequences at once."""
    (count, length), size = symbols.shape, matrices.shape[1]
    beliefs = np.empty((count, length + 1, size))
    beliefs[:, 0] = belief = np.full((count, size), 1 / size)
    for step in range(length):
        belief = np.einsum("bi,bij->bj", belief, matrices[symbols[:, step]])
        belief /= belief.sum(axis=1, keepdims=True)
        beliefs[:, step + 1] = belief
    return beliefs


def scipy_quad(ps, qs):
    from scipy.integrate import quad

    def eta(x):
        return -x * log2(x) if x > 0 else 0.0

    def measures(a, b):
        rate = a * b / (a + b)

        def shape(t):
            return t * exp(-a * t) if a == b else (exp(-b * t) - exp(-a * t)) / (a - b)

        integrands = (
            lambda t: eta(rate * (exp(-a * t) + a * shape(t))),
            lambda t: eta(a * b * shape(t)),
            lambda t: t * eta(rate * a * b * shape(t)),
        )
        complexity, interval, joint = (
            quad(f, 0, np.inf, epsabs=1e-10, epsrel=1e-10, limit=200)[0] for f in integrands
        )
        return complexity, rate * interval, 2 * complexity - joint

    return lambda: np.array([measures(a, b) for a, b in product(ps.tolist(), qs.tolist())]).T


def ising_by_eigenvectors(B, T):
    def work():
        spins = np.array([1.0, -1.0])
        W = np.exp((spins[:, None] * spins + B[:, None, None, None] * spins) / T[:, None, None])
        values, vectors = np.linalg.eig(W)
        k = values.argmax(axis=-1)[..., None]
        r = np.abs(np.take_along_axis(vectors, k[..., None], axis=-1))
        P = W * r.swapaxes(-1, -2) / (np.take_along_axis(values, k, axis=-1)[..., None] * r)
        pi = np.stack([P[..., 1, 0], P[..., 0, 1]], axis=-1)
        pi /= pi.sum(axis=-1, keepdims=True)
        complexity, rate = _eta(pi).sum(axis=-1), (pi * _eta(P).sum(axis=-1)).sum(axis=-1)
        return np.array([complexity, rate, complexity - rate])

    return work


_SEEDS = count()


def differential_evolution(function, bounds):
    """scipy's defaults, with another seed for each run."""
    from scipy import optimize

    seed = next(_SEEDS)
    return lambda: (
        -optimize.differential_evolution(lambda x: -function(x[0]), [bounds], seed=seed).fun
    )
