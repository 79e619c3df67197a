"""What `exactcm derive` says about laws, mixtures, generalised models and transducers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import sympy

from exactcm.api.processes.continuous import Asymptotic
from exactcm.api.processes.generalised import GeneralisedHMM
from exactcm.api.processes.intervals import IntervalModel
from exactcm.api.processes.mixture import Mixture
from exactcm.api.processes.model import HMM
from exactcm.api.processes.renewal import Renewal, SemiMarkov
from exactcm.api.processes.transducer import Transducer
from exactcm.api.report import MEASURES, MEASURES_HEADING, Report, edge_records, or_undecided
from exactcm.api.values.conditions import Conditions
from exactcm.api.values.quantity import Quantity
from exactcm.errors import Undecided
from exactcm.models.matrices import CHANNEL_COLUMNS
from exactcm.quantities.special.conditions import Findings, merged
from exactcm.render import notation
from exactcm.render.document import Heading, Math, Paragraph

_MAIN = ("statistical_complexity", "entropy_rate", "excess_entropy")


class LawReport(Report):
    """The report on a renewal or semi-Markov process."""

    def __init__(self, model: IntervalModel, digits: int | None = None) -> None:
        title, *laws = model._describe(False)
        self._begin(model.parameters, Heading(title[0]), *laws)
        edges = model.edges() if isinstance(model, SemiMarkov) else []
        data = self._data["model"]
        if isinstance(model, Renewal):
            data |= {"law": model.law, "pi": model.pi(), "hazard": model.hazard()}
        else:
            listing = zip(edge_records([edge[:4] for edge in edges]), edges, strict=True)
            data["edges"] = [row | {"law": edge[4]} for row, edge in listing]
        data["event_rate"] = model.event_rate()
        self._blocks.append(MEASURES_HEADING)
        measures = {key: (getattr(model, key), MEASURES[key]) for key in _MAIN}
        measures["b_mu"] = (lambda: model.anatomy()["b_mu"]), notation.ANATOMY["b_mu"]
        self._data["measures"] = {key: self._any(*pair, digits) for key, pair in measures.items()}

    def _any(self, measure: Callable[[], Any], name: Math, digits: int | None) -> dict[str, Any]:
        found: Any = or_undecided(measure)
        if not isinstance(found, Asymptotic):
            return self._measure(found, name, digits)
        data, parts = {}, []
        for key in ("finite", "log_coefficient"):
            start = len(self._blocks)
            data[key] = self._measure(getattr(found, key), getattr(found, key)._name, digits, False)
            parts.append(self._blocks[start:])
            del self._blocks[start:]
        self._blocks.extend(found._lines(*parts))
        return data


class _FormulaReport(Report):
    """With no machine to show, the special values are those of the measures."""

    def _where_formulas_fail(self, measures: Iterable[Quantity | Undecided]) -> None:
        if not self.parameters:
            return
        found: list[Findings] = []
        for quantity in measures:
            if isinstance(quantity, Quantity):
                cases = or_undecided(partial(getattr, quantity._amount, "findings"))
                found.append(Findings([], False) if isinstance(cases, Undecided) else cases)
        if found:
            self._data["conditions"] = self._special_values(Conditions(merged(found)))


class MixtureReport(_FormulaReport):
    """The components, their weights, and the measures of the whole."""

    def __init__(self, model: Mixture, digits: int | None = None) -> None:
        self._begin(model.parameters, Heading("Model"), *model._describe(False))
        self._states(model)
        self._data["model"]["weights"] = dict(model.weights)
        self._where_formulas_fail(self._measures(model, digits))


class GeneralisedReport(Report):
    """The matrices, and then all that is said of an ordinary model of the process, if one is found."""

    def __init__(self, model: GeneralisedHMM, digits: int | None = None) -> None:
        self._begin(model.parameters, Heading("Model"), *model._describe(False))
        self._data["model"] |= {
            "matrices": {str(x): model.matrix(x).tolist() for x in model.alphabet},
            "start": list(model.start),
            "final": list(model.final),
            "positivity": model.positivity,
        }
        if isinstance(ordinary := or_undecided(model.to_hmm), Undecided):
            self._measures(model, digits, _MAIN)
        else:
            self._blocks.append(Heading("An ordinary model of the process"))
            self._ordinary(ordinary, digits)


def _moves(channel: Transducer) -> list[dict[str, Any]]:
    rows = ((*map(str, labels), p) for *labels, p in channel.edges())
    return [dict(zip(CHANNEL_COLUMNS, row, strict=True)) for row in rows]


class ChannelReport(_FormulaReport):
    """The transducer and its minimal form. Its measures need the process that goes in."""

    def __init__(
        self, channel: Transducer, source: HMM | None = None, digits: int | None = None
    ) -> None:
        symbols = {x.name: x for x in (*channel.parameters, *(source.parameters if source else ()))}
        parameters: tuple[sympy.Symbol, ...] = tuple(symbols[name] for name in sorted(symbols))
        self._begin(parameters, Heading("Channel"), *channel._describe(False))
        self._data["model"]["edges"] = _moves(channel)
        self._blocks.append(Heading("ε-transducer"))
        self._data["machine"] = self._minimal(channel)
        if source is None:
            self._blocks.append(
                Paragraph("Its measures depend on the input. Give one with --input.")
            )
        else:
            self._driven(channel, source, digits)

    def _minimal(self, channel: Transducer) -> dict[str, Any]:
        if isinstance(minimal := or_undecided(channel.epsilon_transducer), Undecided):
            return self._undecided(minimal, "The ε-transducer")
        if channel.is_unifilar() and len(minimal.states) == len(channel.states):
            generic = ", at generic values of the parameters" * bool(channel.parameters)
            self._blocks.append(Paragraph(f"The transducer is its own ε-transducer{generic}."))
        else:
            self._blocks.extend(minimal._describe(False))
        return {"transitions": _moves(minimal)}

    def _driven(self, channel: Transducer, source: HMM, digits: int | None) -> None:
        self._blocks.extend([Heading("Input"), *source._edge_table(False), MEASURES_HEADING])
        self._data["input"] = {"edges": edge_records(source.edges())}
        legend = [
            "X is the input, Y is the output, and ",
            notation.C_MU,
            " is that of the channel.",
        ]
        self._blocks.append(Paragraph(legend))
        rates = (notation.applied(notation.H_MU, notation.plain(x)) for x in "XY")
        measures: dict[str, tuple[Callable[[], Quantity], Math]] = {
            "statistical_complexity": (
                partial(channel.statistical_complexity, source),
                notation.C_MU,
            ),
            "input_entropy_rate": (source.entropy_rate, next(rates)),
            "output_entropy_rate": (lambda: channel.output(source).entropy_rate(), next(rates)),
            "information_rate": (partial(channel.information_rate, source), notation.INFORMATION),
            "transfer_entropy": (partial(channel.transfer_entropy, source), notation.TRANSFER),
        }
        found = {key: or_undecided(measure) for key, (measure, _) in measures.items()}
        self._data["measures"] = {
            key: self._measure(found[key], name, digits) for key, (_, name) in measures.items()
        }
        self._where_formulas_fail(found.values())


def report_on(model: HMM | IntervalModel | GeneralisedHMM, digits: int | None = None) -> Report:
    """The report that fits a process."""
    if isinstance(model, Mixture):
        return MixtureReport(model, digits)
    if isinstance(model, GeneralisedHMM):
        return GeneralisedReport(model, digits)
    return Report(model, digits) if isinstance(model, HMM) else LawReport(model, digits)
