"""Redraw Figures 1 to 16 of Sarah Marzen's report, with corrected values.

    python docs/figures.py FOLDER            figure-01.png to figure-16.png
    python docs/figures.py FOLDER 2 5        only those figures
    python docs/figures.py FOLDER --readme   the two pictures of the README

The report is "Computational mechanics of 'syncable' nonunifilar Hidden Markov Models". The script
needs matplotlib. The diagrams, which are Figures 1, 3 and 10, also need pdflatex with TikZ and
pdftoppm, or else Graphviz.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread
from tqdm import tqdm

import exactcm as cm
from exactcm import catalog, cli

DOTS_PER_INCH = 150
#: With one hidden state the causal states merge, and Cμ = 1 would flatten the rest of its curve.
HIDDEN_STATES = range(2, 21)
POINTS = 99
SAMPLES = 15
NOISE = 0.01
MEASURES = {
    "statistical_complexity": r"$C_\mu$ (bits)",
    "excess_entropy": r"$\mathbf{E}$ (bits)",
    "crypticity": r"$\chi$ (bits)",
    "entropy_rate": r"$h_\mu$ (bits per symbol)",
}


def draw(path: Path, *arguments: str) -> None:
    has_latex = shutil.which("pdflatex") and shutil.which("pdftoppm")
    if status := cli.main(["draw", *arguments, "-o", str(path), *["--tikz"] * bool(has_latex)]):
        raise SystemExit(status)


def model_and_machine(*arguments: str) -> Figure:
    """A model, above its ε-machine."""
    with tempfile.TemporaryDirectory() as folder:
        images = []
        for machine in ("model", "epsilon"):
            draw(path := Path(folder, f"{machine}.png"), *arguments, "--machine", machine)
            images.append(imread(path))
    width = max(image.shape[1] for image in images)
    height = sum(image.shape[0] for image in images)
    figure = Figure(figsize=(width / DOTS_PER_INCH, height / DOTS_PER_INCH), dpi=DOTS_PER_INCH)
    for image in images:
        height -= image.shape[0]
        figure.figimage(image, (width - image.shape[1]) // 2, height)
    return figure


def convergence() -> Figure:
    figure, model = Figure(figsize=(5.2, 3.8), layout="constrained"), catalog.sns("1/2", "1/2")
    ax = cm.plot.convergence(model, ax=figure.add_subplot())
    E, chi = model.excess_entropy().evalf(5), model.crypticity().evalf(5)
    ax.set_title(rf"$\mathbf{{E}} = {E}$ bits, $\chi = {chi}$ bits")
    return figure


def map_and_surface(quantity: cm.Quantity, **options: Any) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    cm.plot(quantity, ax=figure.add_subplot(1, 2, 1), **options)
    cm.plot(quantity, ax=figure.add_subplot(1, 2, 2, projection="3d"), **options)
    return figure


def of_sns(measure: str, **options: Any) -> Figure:
    return map_and_surface(getattr(catalog.sns(), measure)(), points=POINTS, **options)


def continuous_complexity() -> Figure:
    """Cμ grows as log2(1/dt). What is left has no jump where the rates are equal."""
    finite = catalog.continuous_sns().continuous_limit("dt").statistical_complexity().finite
    label = r"$C_\mu - \log_2(1/\Delta t)$ (bits)"
    return map_and_surface(finite, k_AB=(0.1, 10), k_BA=(0.1, 10), points=POINTS, label=label)


def of_identical_states(measure: str) -> Figure:
    """The process is the same for every N. It has two causal states, or one where k_A + k_B = 1."""
    return map_and_surface(getattr(catalog.identical_states(N=1, dt=1), measure)(), points=POINTS)


def biased(size: int) -> cm.HMM:
    return catalog.biased_states(size, k_A=1, k_B=1, dt=1, method="exp")


def noisy(size: int, generator: np.random.Generator) -> cm.HMM:
    """Each rate of `biased` is multiplied by its own normal factor, as in the report's appendix."""
    i = np.arange(1, size + 1)
    means = np.append(1, i * (1 / i).sum())[:, None] / size
    # In whole millionths, the rows sum to zero exactly.
    rates = np.rint(1e6 * means * generator.normal(1, NOISE, (size + 1, size + 1))).astype(int)
    rates -= np.diag(rates.sum(axis=1))
    return cm.HMM.from_rates(rates, [0] + [1] * size, "1/1000000", method="exp")


def measures(model: cm.HMM) -> list[float]:
    return list(cm.lambdify([], [getattr(model, name)() for name in MEASURES])())


def against_size(has_noise: bool) -> Figure:
    """With noise: the mean of the samples, and bars from the least to the greatest."""
    generator, rows = np.random.default_rng(0), []
    for size in tqdm(HIDDEN_STATES, "hidden states", leave=False, disable=None):
        models = [noisy(size, generator) for _ in range(SAMPLES)] if has_noise else [biased(size)]
        rows.append([measures(model) for model in models])
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = zip(figure.subplots(2, 2).flat, MEASURES.values(), np.array(rows).T, strict=True)
    for ax, label, values in panels:
        mean = values.mean(axis=0)
        bars = [mean - values.min(axis=0), values.max(axis=0) - mean] if has_noise else None
        ax.errorbar(HIDDEN_STATES, mean, bars, fmt="o-", markersize=4, capsize=2)
        ax.set(xlabel="hidden states $N$", ylabel=label, xticks=HIDDEN_STATES[::2])
    return figure


FIGURES: dict[int, Callable[[], Figure]] = {
    1: partial(model_and_machine, "sns", "--set", "p=1/2", "--set", "q=1/2"),
    2: convergence,
    3: partial(model_and_machine, "sns"),
    4: partial(of_sns, "statistical_complexity"),
    5: partial(of_sns, "entropy_rate"),
    6: partial(of_sns, "excess_entropy"),
    7: partial(of_sns, "crypticity"),
    8: continuous_complexity,
    9: partial(of_sns, "mutual_information", label="$I[X_t : X_{t+1}]$ (bits)"),
    10: partial(model_and_machine, "biased_states", "--no-probabilities"),
    11: partial(of_identical_states, "statistical_complexity"),
    12: partial(of_identical_states, "excess_entropy"),
    13: partial(of_identical_states, "crypticity"),
    14: partial(of_identical_states, "entropy_rate"),
    15: partial(against_size, has_noise=False),
    16: partial(against_size, has_noise=True),
}


def readme(folder: Path) -> None:
    draw(folder / "sns-machine.png", "sns", "--machine", "epsilon")
    figure, sns = Figure(figsize=(5.2, 3.2), layout="constrained"), catalog.sns()
    quantities = [sns.statistical_complexity(), sns.entropy_rate(), sns.excess_entropy()]
    ax = cm.plot(quantities, p=(0.05, 1), q="1/2", ax=figure.add_subplot())
    ax.set_title("The simple nonunifilar source at $q = 1/2$", fontsize="medium")
    figure.savefig(folder / "sns-measures.png", dpi=110)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("numbers", nargs="*", type=int, help="by default, all")
    parser.add_argument("--readme", action="store_true")
    arguments = parser.parse_args(argv)
    if set(arguments.numbers) - set(FIGURES):
        parser.error(f"the figures are 1 to {len(FIGURES)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.readme:
        return readme(arguments.folder)
    for number in arguments.numbers or FIGURES:
        path = arguments.folder / f"figure-{number:02}.png"
        FIGURES[number]().savefig(path, dpi=DOTS_PER_INCH)
        print(path, flush=True)


if __name__ == "__main__":
    main()
