"""The equilibrium solver against published optima, and against AequilibraE's bi-conjugate Frank-Wolfe."""

import logging
import os
import resource
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
from common import city, data, timed

import revpref as rp
from revpref.traffic import tntp
from revpref.traffic.equilibrium import solve
from revpref.traffic.network import network_of

OPTIMA = {
    "SiouxFalls": 4231335.28710744,
    "Anaheim": 1286032.171096,
    "Barcelona": 1265654.92203176,
    "ChicagoSketch": 17313018.7387477,
}


def from_cold(agent, gap, tolls=0.0):
    return solve(network_of(agent.domain), agent.function, tolls + np.zeros(agent.domain.dimension), gap)


def reading():
    """Time Chicago Sketch's files here, and in the version whose folder REVPREF_RELEASE names."""
    code = (
        "import sys, timeit, revpref as rp\n"
        "for read in (rp.RoutingAgent.from_tntp, rp.analysis.read_network):\n"
        "    print(min(timeit.repeat(lambda: read(*sys.argv[1:]), 'import gc; gc.enable()', number=1, repeat=9)))"
    )
    command = [
        sys.executable,
        "-P",
        "-c",
        code,
        *(data(f"tntp/ChicagoSketch_{part}.tntp") for part in ("net", "trips")),
    ]
    ours = np.array(subprocess.check_output(command).split(), float)
    print(f"Reading Chicago Sketch by from_tntp and by read_network: {ours.round(2)} s")
    if release := os.environ.get("REVPREF_RELEASE"):
        theirs = np.array(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": release}).split(), float)
        print(f"The other version takes {(theirs / ours).round(1)} times as long")


def peer(name):
    os.environ["AEQ_SHOW_PROGRESS"] = "FALSE"
    from aequilibrae.matrix import AequilibraeMatrix
    from aequilibrae.paths import Graph, TrafficAssignment, TrafficClass

    network, trips = tntp.read_network(data(f"tntp/{name}_net.tntp")), tntp.read_trips(data(f"tntp/{name}_trips.tntp"))
    links = pd.DataFrame([{"a_node": tail, "b_node": head} | rest for tail, head, rest in network.rows])
    zones = np.arange(1, max(max(trip[:2]) for trip in trips.rows) + 1)
    graph = Graph()
    # It refuses powers below 1. Those links have B = 0, so their power does not matter.
    graph.network = links.assign(link_id=links.index + 1, direction=1, power=links.power.clip(lower=1))
    graph.prepare_graph(zones)
    graph.set_graph("free_flow_time")
    graph.set_blocked_centroid_flows(bool(network.zones))
    matrix = AequilibraeMatrix()
    matrix.create_empty(zones=len(zones), matrix_names=["trips"], memory_only=True)
    matrix.index[:], matrix.matrices[:] = zones, 0
    for origin, destination, amount in trips.rows:
        matrix.matrices[origin - 1, destination - 1, 0] = amount
    matrix.computational_view(["trips"])
    assignment = TrafficAssignment()
    assignment.set_classes([TrafficClass("cars", graph, matrix)])
    assignment.set_vdf("BPR")
    assignment.set_vdf_parameters({"alpha": "b", "beta": "power"})
    assignment.set_capacity_field("capacity")
    assignment.set_time_field("free_flow_time")
    assignment.set_algorithm("bfw")
    assignment.max_iter, assignment.rgap_target = 10_000, 1e-6
    return assignment


if __name__ == "__main__":
    from_cold(city("SiouxFalls"), 1e-3)
    for name, optimum in OPTIMA.items():
        agent = city(name)
        seconds, found = timed(from_cold, agent, 1e-10)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{name}: gap {found.gap:.1e} in {seconds:.2f} s; off by "
            f"{agent.cost(found.flows) / optimum - 1:.1e}; {memory:.0f} MB"
        )
        tolls = np.random.default_rng(0).uniform(0, 0.2, agent.domain.dimension)
        agent.equilibrium()
        print(
            f"  at small tolls: warm {timed(agent.equilibrium, tolls)[0]:.3f} s, cold "
            f"{timed(from_cold, agent, 1e-10, tolls)[0]:.3f} s"
        )
    for name in ("Terrassa", "Hessen"):
        congested = rp.RoutingAgent.from_tntp(
            *(data(f"congested/{name}-Asym_{part}.tntp") for part in ("net", "trips"))
        )
        print(*(f"{name} to {gap:g}: {timed(from_cold, congested, gap)[0]:.1f} s" for gap in (1e-6, 1e-10)), sep="\n")
    reading()
    warnings.simplefilter("ignore")
    logging.disable()
    for name in list(OPTIMA)[:3]:
        agent, assignment = city(name), peer(name)
        ours, theirs = timed(from_cold, agent, 1e-6, repeats=3)[0], timed(assignment.execute)[0]
        reached = assignment.assignment.rgap
        print(f"{name} to 1e-6: {ours:.3f} s; bfw {theirs:.1f} s (gap {reached:.1e}), {theirs / ours:.0f} times")
