"""What a reader finds in a file, and the model that it stands for."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse

from jaxanneal._core import checks, text
from jaxanneal._core.weights import read_only
from jaxanneal.models.base import Model
from jaxanneal.models.binary.ising import cut_of, from_couplings
from jaxanneal.models.binary.quadratic import BITS, SPINS, Quadratic
from jaxanneal.models.categorical.graph_colouring import GraphColouring
from jaxanneal.models.inputs.terms import Couplings
from jaxanneal.models.tours.tour import Tour, tour_of_pairs

PROBLEMS = ("maxcut", "qubo", "ising", "tour")  # that a format can name


class Request(NamedTuple):
    """What the user said about a file."""

    layout: str | None = None
    problem: str | None = None  # one of `PROBLEMS`, or "colouring"
    instance: int | None = None
    maximize: bool | None = None
    colors: int | None = None
    columns: tuple[str, ...] = ()
    header: bool | None = None
    comments: bool | None = None
    has_format: bool = False
    is_bare: bool = False  # rows of numbers under a name that says nothing of them

    def choose(self, *problems: str) -> str:
        """The advice to name one of `problems`, in formats that keep the layout that was named."""
        *others, last = (f"{self.layout}:" * bool(self.layout) + name for name in problems)
        return f"--format (format=) {', '.join(others)}{' or ' * bool(others)}{last}"

    def settled(self, problem: str, cause: str) -> "Request":
        """The request for the problem that the file itself states."""
        if self.problem not in (None, problem):
            fix = "leave out --colors (colors=)" if self.colors else f"give {self.choose(problem)}"
            raise ValueError(f"{cause}, so the file holds no {self.problem} problem: {fix}")
        return self._replace(problem=problem)

    def sense(self, usual: bool) -> bool:
        """Whether to maximise, where the format's custom is `usual`."""
        return usual if self.maximize is None else self.maximize


class Found(NamedTuple):
    model: Model
    goal: str  # such as "maximise the cut"
    notes: tuple[str, ...] = ()  # each choice that the reader made

    def noting(self, *notes: str) -> "Found":
        return self._replace(notes=(*notes, *self.notes))


def goal(maximize: bool, objective: str) -> str:
    return f"{'maximise' if maximize else 'minimise'} {objective}"


def has_diagonal(entries: Couplings) -> bool:
    return bool(entries.weights[entries.pairs[:, 0] == entries.pairs[:, 1]].any())


def check_settled(entries: Couplings, request: Request) -> None:
    """A matrix or an edge list is a graph, unless something speaks against it: then we ask."""
    if request.problem is None and ((has_loops := has_diagonal(entries)) or request.is_bare):
        cause = "a node is paired with itself" if has_loops else "the file holds bare rows"
        advice = f"choose with {request.choose('qubo', 'ising', 'maxcut')}"
        raise ValueError(f"{cause}, so this could be a QUBO, an Ising model or a graph: {advice}")


def each_pair_once(entries: Couplings) -> tuple[Couplings, tuple[str, ...]]:
    """One direction of a list that mirrors every pair. In any other list, repeats will add up."""
    labels, pairs, weights = entries
    above, below = pairs[:, 0] < pairs[:, 1], pairs[:, 0] > pairs[:, 1]
    if above.any() and above.sum() == below.sum():
        matrix = scipy.sparse.csr_array((weights, pairs.T), shape=(len(labels),) * 2)
        if not (matrix != matrix.T).nnz:
            kept = Couplings(labels, pairs[~below], weights[~below])
            return kept, ("each pair is listed both ways and counts once", *repeats(kept))
    return entries, repeats(entries)


def repeats(entries: Couplings) -> tuple[str, ...]:
    """A note on the pairs that are listed more than once, if there are any."""
    first, second = entries.pairs.T
    codes = np.minimum(first, second).astype(np.int64) * len(entries.labels)
    codes += np.maximum(first, second)
    codes.sort()
    count = int((codes[1:] == codes[:-1]).sum())
    return (f"{text.count(count, 'repeated pair')} added up",) if count else ()


def of_list(entries: Couplings, request: Request, fields: np.ndarray | None = None) -> Found:
    """The problem that a list of pairs stands for."""
    check_settled(entries, request)
    if request.problem == "tour":
        return of_tour(tour_of_pairs(entries), request)
    if request.problem in ("qubo", "ising"):
        return of_entries(entries, request, fields).noting(*repeats(entries))
    edges, merges = each_pair_once(entries)
    return of_graph(edges, request).noting(*merges)


def of_graph(edges: Couplings, request: Request) -> Found:
    """Max-Cut or colouring, of edges that each count once. Loops are left out."""
    _, pairs, weights = edges
    loops = pairs[:, 0] == pairs[:, 1]
    count = int(np.count_nonzero(weights[loops]))
    notes = (f"{text.count(count, 'loop')} left out",) if count else ()
    if request.colors is None:
        model, maximize = cut_of(edges), request.sense(True)
        return Found(model if maximize else negated(model), goal(maximize, "the cut"), notes)
    if request.maximize:
        raise ValueError("a colouring minimises its conflicts, and cannot be maximised")
    weighted = (weights[~loops] != 1).any()
    objective = "the weight of the conflicts" if weighted else "the number of conflicts"
    return Found(GraphColouring.of(edges, request.colors), goal(False, objective), notes)


def of_tour(model: Tour, request: Request) -> Found:
    maximize = request.sense(False)
    return Found(model.longest() if maximize else model, goal(maximize, "the length"))


def of_entries(entries: Couplings, request: Request, fields: np.ndarray | None = None) -> Found:
    """The QUBO or Ising model in which every entry counts. An Ising diagonal holds fields."""
    if request.problem != "ising":
        formula = "Σ Q_ij x_i x_j" + " + Σ b_i x_i" * (fields is not None)
        return of_model(from_couplings(entries, BITS, fields), request.sense(False), formula)
    labels, pairs, weights = entries
    diagonal = pairs[:, 0] == pairs[:, 1]
    notes = ("the diagonal holds the fields",) if fields is None and diagonal.any() else ()
    if fields is None:
        fields = np.bincount(pairs[diagonal, 0], weights[diagonal], len(labels)).astype(float)
        entries = Couplings(labels, pairs[~diagonal], weights[~diagonal])
    model = from_couplings(entries, SPINS, fields)
    return of_model(model, request.sense(False), "Σ h_i s_i + Σ J_ij s_i s_j").noting(*notes)


def of_model(model: Quadratic, maximize: bool, formula: str) -> Found:
    """A QUBO or an Ising model, in the sense that was asked for."""
    if maximize:
        model = replace(negated(model), objective_name="value")
    return Found(model, goal(maximize, formula))


def with_offset(found: Found, offset: float) -> Found:
    """The same problem with a constant added to its objective."""
    model = found.model
    if not isinstance(model, Quadratic) or model.objective_name == "cut":
        raise ValueError("an offset belongs to a QUBO or an Ising model")
    shifted = model.offset + offset / model.objective_scale
    checks.total_weight(shifted, model.linear, model.weights)
    return found._replace(model=replace(model, offset=shifted)).noting(f"offset {offset:.15g}")


def negated(model: Quadratic) -> Quadratic:
    """The same objective in the other sense: the energy changes sign."""
    linear, weights = read_only(0.0 - model.linear), read_only(-model.weights)
    offset, scale = 0.0 - model.offset, -model.objective_scale
    return replace(model, linear=linear, weights=weights, offset=offset, objective_scale=scale)


def pick_instance(request: Request, count: int, listing: str = "") -> int:
    """Which of the file's `count` problems to read, from 1."""
    held = f"the file holds {text.count(count, 'instance')}{listing}"
    if request.instance is None and count > 1:
        raise ValueError(f"{held}: choose one, from 1 to {count}, with --instance (instance=)")
    if (instance := request.instance or 1) > count:
        raise ValueError(f"there is no instance {instance}: {held}")
    return instance
