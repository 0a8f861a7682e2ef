"""Labels, column names and masks of Python objects are honoured, or the object is refused."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import rustworkx

import jaxanneal as ja
from jaxanneal import network

EDGES = [("a", "b", 1.5), ("b", "c", -2.0), ("a", "c", 4.0)]
TABLE = pd.DataFrame(EDGES, columns=["source", "target", "weight"])
MASKED = np.ma.array([[0, 9], [9, 0]], mask=[[0, 1], [1, 0]])


def as_networkx(attribute="weight"):
    graph = nx.Graph()
    graph.add_weighted_edges_from(EDGES, attribute)
    return graph


@pytest.mark.parametrize(
    "edges",
    [
        lambda: EDGES,
        lambda: set(EDGES),
        lambda: iter(EDGES),
        lambda: TABLE,
        lambda: TABLE[["weight", "target", "source"]].assign(kind="road"),
        lambda: TABLE.set_index(["source", "target"])["weight"],
        as_networkx,
        lambda: as_networkx().edges,
        lambda: as_networkx("cost").edges(data="cost"),
        lambda: nx.to_pandas_edgelist(nx.MultiGraph(as_networkx()), edge_key="key"),
        lambda: rustworkx.networkx_converter(as_networkx()),
    ],
)
def test_edges_in_every_constructor(edges):
    spins, bits = {"a": 1, "b": -1, "c": 1}, {"a": 1, "b": 0, "c": 1}
    assert ja.maxcut(edges()).objective(spins) == -0.5
    assert ja.ising({"c": 1}, edges()).energy(spins) == 5.5
    assert ja.qubo(edges()).energy(bits) == 4
    assert ja.potts(edges(), 2).energy(bits) == 4
    tour = ja.tour(edges())
    assert tour.distance(*map(tour.labels.index, "bc")) == -2


def test_numbered_edges_are_no_matrix():
    assert ja.maxcut([(0, 1), (1, 2)]).objective([1, -1, 1]) == 2
    assert ja.maxcut([(0, 1, 3), (1, 2, 1), (0, 2, 1)]).objective([1, -1, 1]) == 4
    assert ja.maxcut(rustworkx.generators.path_graph(3)).objective([1, -1, 1]) == 2
    assert ja.maxcut(iter(np.array([[0, 1, 0.5], [1, 2, 2]]))).labels == range(3)


def test_rows_that_could_be_either_are_refused_with_two_ways_out():
    rows = [(0, 1, 3), (1, 2, 1), (0, 2, 1)]
    with pytest.raises(ValueError, match=r"np.array\(rows\) for a matrix, or iter\(rows\)"):
        ja.qubo(rows)
    assert ja.qubo(np.array(rows)).energy([1, 1, 1]) == 11
    assert ja.qubo(iter(rows)).energy([1, 1, 1]) == 5


def test_short_keys_are_linear_terms_and_constants():
    terms = {(): 2, (0,): 1, (0, 1): -3}
    assert ja.qubo(terms).energy([[0, 0], [1, 0], [1, 1]]).tolist() == [2, 3, 0]
    assert ja.ising([1, 0], terms, 10).energy([[-1, 1], [1, 1]]).tolist() == [13, 11]
    assert ja.ising(None, {("a",): 2}).energy({"a": -1}) == -2


@pytest.mark.parametrize("labels", [[0, 2, 1, 3], list("dacb")])
def test_a_tour_follows_the_labels_of_a_frame(labels):
    distances = np.abs(np.subtract.outer(*[[0, 1, 3, 7]] * 2))
    frame = pd.DataFrame(distances, labels, labels).iloc[:, ::-1]
    places = pd.DataFrame({"y": 0, "x": [0, 1, 3, 7]}, labels)
    for model in ja.tour(frame), ja.tour(coordinates=places):
        at = [model.labels.index(label) for label in labels]
        assert np.array_equal(model.distance_matrix()[np.ix_(at, at)], distances)


def test_latitude_is_found_by_its_name():
    frame = pd.DataFrame({"Longitude": [10.75, 12.5], "Latitude": [59.91, 41.9]})
    model = ja.tour(coordinates=frame, metric="great_circle")
    assert model.coordinates.tolist() == [[59.91, 10.75], [41.9, 12.5]]


def test_numbered_places_follow_their_labels():
    backwards = pd.Series([1.0, 10.0], index=[1, 0])
    assert ja.lattice(2, 0, backwards).energy([1, -1]) == -9
    assert ja.lattice((2, 1), backwards, periodic=False).energy([[1], [1]]) == -10
    assert ja.landscape(backwards).energies.tolist() == [10, 1]
    assert ja.potts(None, 2, pd.DataFrame([[1, 10]], columns=[1, 0])).energy([0]) == 10
    assert ja.potts(None, 2, {"a": backwards}).energy([0]) == 10


def test_a_network_follows_labels():
    routes = pd.Series({"x": ["one"], "y": ["one", "two"]})
    capacity = pd.Series({"two": 3.0, "one": 5.0})
    net = network.Network(routes, cost=network.mm1_cost(capacity), gain=pd.Series({"y": 2, "x": 1}))
    assert (net.flows, net.gain.tolist()) == (("x", "y"), [1, 2])
    assert dict(zip(net.links, net.cost.parameters["capacity"], strict=True)) == dict(capacity)
    assert net.value(pd.DataFrame({"y": [1.0], "x": [2.0]})) == net.value([[2.0, 1.0]])
    assert network.Network({1: [0], 0: [0]}, gain=pd.Series([3, 4])).gain.tolist() == [4, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ja.qubo(MASKED), "Q has masked entries"),
        (lambda: ja.maxcut(list(MASKED)), "masked entries"),
        (lambda: ja.ising(MASKED[0], None), "h has masked entries"),
        (lambda: ja.ising({"a": np.ma.masked}, None), "masked entries"),
        (lambda: ja.potts(None, 2, MASKED), "masked entries"),
        (lambda: ja.tour(MASKED), "masked entries"),
        (lambda: ja.tour(coordinates=MASKED), "masked entries"),
        (lambda: ja.lattice((2, 2), [MASKED, 1]), "masked entries"),
        (lambda: ja.landscape(MASKED[0]), "masked entries"),
        (lambda: network.Network([[0], [1]], gain=MASKED[0]), "masked entries"),
        (lambda: network.Network(MASKED), "masked entries"),
        (lambda: ja.ising(pd.Series([1, None], dtype="Int64"), None), "finite|real numbers"),
        (lambda: ja.qubo(pd.DataFrame([[1, None], [0, 1]], dtype="Float64")), "finite|real"),
        (lambda: ja.maxcut(TABLE.assign(weight=[1, pd.NA, 2])), "lacks a value in the row 1"),
        (lambda: ja.maxcut({("a", pd.NA): 1}), "a label is missing"),
        (lambda: ja.maxcut(TABLE.assign(year=1999)), r"columns \['year'\] hold"),
        (lambda: ja.qubo(pd.DataFrame(np.eye(3), columns=["a", "b", "w"])), "named source"),
        (lambda: ja.maxcut(as_networkx("cost")), r"graph.edges\(data='cost'\)"),
        (lambda: ja.maxcut([[0, 1], [1, 2]]), "a matrix or edges"),
        (lambda: ja.maxcut([(0, 1), (1, 2, 5)]), r"all \(u, v\), or"),
        (lambda: ja.qubo({(0, 1): 2}.items()), "items of a dict"),
        (lambda: ja.qubo([(0, 0.5), (1, 2), (2, 1)]), "0.5 where a node should"),
        (lambda: ja.tour(nx.complete_graph(4)), "without their distance"),
        (lambda: ja.tour(coordinates=pd.DataFrame({"id": [1], "x": 2, "y": 3})), "the columns"),
        (lambda: ja.landscape(pd.Series({"a": 1, "b": 2})), "has the label 'a'"),
        (lambda: network.Network.from_graph(as_networkx(), TABLE), "must be pairs"),
    ],
)
def test_what_cannot_be_honoured_is_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
