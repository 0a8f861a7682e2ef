"""Graph colouring: a Potts model that reports in terms of conflicts."""

from jaxanneal._core import checks, text
from jaxanneal.models.categorical.potts import Potts
from jaxanneal.models.inputs import terms


class GraphColouring(Potts):
    """U is the total weight of the edges whose ends have the same colour."""

    kind = "graph_colouring"
    objective_name = "conflicts"

    @staticmethod
    def of(edges: terms.Couplings, colors: int) -> "GraphColouring":
        """Loops are left out, as no colouring could avoid their conflicts."""
        checks.total_weight(edges.weights)
        pairs, weights, _ = terms.merge_pairs(len(edges.labels), edges.pairs, edges.weights)
        return GraphColouring(colors, pairs, weights, None, 0.0, edges.labels)

    def __repr__(self) -> str:
        sites, edges = text.count(self.num_sites, "site"), text.count(len(self.pairs), "edge")
        return f"{self.q}-colouring of {sites} and {edges}"
