"""A mixture as an edge table: a row for each weight, and states that begin with their component's number."""

from __future__ import annotations

from collections import defaultdict

from exactcm.algebra.parsing import NAME, quoted
from exactcm.files.edges import EdgeLine, Listing, StoredRounding, build, fault
from exactcm.machines.process import Process
from exactcm.mixtures.process import Choice, Mixed

#: A reader of single models refuses a whole row that begins so, unless it names a state.
MIXTURE_ROW = "#mixture"
SEPARATOR = ":"


def read_mixture(listing: Listing, weights: list[EdgeLine], normalize: bool) -> Mixed:
    """From the edges of all components, and the rows whose targets name the components."""
    edges: dict[str, list[EdgeLine]] = defaultdict(list)
    names = [row.target for row in weights]
    for edge in listing.edges:
        (name, _, source), (other, _, target) = (x.partition(SEPARATOR) for x in edge[1:3])
        if name not in names or other != name or SEPARATOR not in edge.source:
            example = quoted(f"{names[0]}{SEPARATOR}A")
            raise fault(
                edge.line, f"an edge must join two states of one component, named as in {example}"
            )
        edges[name].append(edge._replace(source=source, target=target))
    for k, row in enumerate(weights):
        if row.target not in edges or row.target in names[:k]:
            raise fault(
                row.line, f"the component {quoted(row.target)} needs one weight, and some edges"
            )

    def own(component: str) -> Listing:
        lines = edges[component]
        used = {name for line in lines for name in NAME.findall(str(line.probability))}
        symbols = {line.symbol for line in lines}
        return listing._replace(
            edges=lines,
            symbols=[x for x in listing.symbols if x in symbols],
            parameters={x: name for x, name in listing.parameters.items() if x in used},
            roundings={"": listing.roundings.get(component, StoredRounding())},
        )

    draws = [
        EdgeLine(x.line, "weights", "weights", str(k), x.probability) for k, x in enumerate(weights)
    ]
    choice = Choice(build(Listing(draws, parameters=listing.parameters), normalize))
    return Mixed(choice, *(Process(build(own(name), normalize)) for name in names))
