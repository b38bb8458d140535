"""Steps on paths: finding the shortest, and shifting flow among those that are known."""

from typing import NamedTuple

import numpy as np

from revpref.numerics.scalars import expm1, log
from revpref.support.arrays import Array
from revpref.support.compiled import kernel

_CLEARLY_SHORTER = 1 - 1e-14  # Times the cost of a known path. Anything nearer is rounding.
_NEGLIGIBLE_WASTE = 0.1  # Of two paths' equal share in the excess that is allowed.
_OVERSHOOT = 0.7  # Of the difference in cost before a shift, and of the opposite sign.
_MOST_ATTEMPTS = 30
_MOST_QUADRATIC_SWEEPS = 500
_LONGEST_TRIP_STEP = 1.0  # In the logarithm of a pair's trips.


class Roads(NamedTuple):
    """A network and its demand by position. Pairs are grouped by origin."""

    tails: Array
    heads: Array
    first_out: Array
    out_links: Array
    passable: Array
    origins: Array
    first_pair: Array
    destinations: Array
    amounts: Array


class Paths(NamedTuple):
    """Each pair's paths are ``first_path[pair]:first_path[pair + 1]``, and likewise each path's links."""

    first_path: Array
    first_link: Array
    links: Array
    flows: Array


class Curves(NamedTuple):
    """Each pair makes ``trips * (cost / costs) ** elasticity`` trips. One whose ``costs`` entry is 0 keeps its own."""

    trips: Array
    costs: Array
    elasticity: float


FIXED_TRIPS = Curves(np.zeros(0), np.zeros(0), 0.0)


@kernel
def shortest_tree(roads: Roads, costs: Array, origin: int) -> tuple[Array, Array]:
    """Dijkstra's method: return each node's distance and the link by which it is reached, or -1."""
    first_out, out_links = roads.first_out, roads.out_links
    heads, passable = roads.heads, roads.passable
    distance = np.full(len(passable), np.inf)
    entry = np.full(len(passable), -1, np.int64)
    keys = np.empty(len(costs) + 1)
    nodes = np.empty(len(costs) + 1, np.int64)
    distance[origin] = keys[0] = 0.0
    nodes[0] = origin
    size = 1
    while size:
        reached, node = keys[0], nodes[0]
        size -= 1
        hole, child = 0, 1
        while child < size:
            if child + 1 < size and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= keys[size]:
                break
            keys[hole], nodes[hole] = keys[child], nodes[child]
            hole, child = child, 2 * child + 1
        keys[hole], nodes[hole] = keys[size], nodes[size]
        if reached > distance[node]:
            continue
        for position in range(first_out[node], first_out[node + 1]):
            link = out_links[position]
            head, through = heads[link], reached + max(costs[link], 0.0)
            if through < distance[head]:
                distance[head], entry[head] = through, link
                if passable[head]:
                    hole = size
                    size += 1
                    while hole and keys[(hole - 1) // 2] > through:
                        keys[hole], nodes[hole] = keys[(hole - 1) // 2], nodes[(hole - 1) // 2]
                        hole = (hole - 1) // 2
                    keys[hole], nodes[hole] = through, head
    return distance, entry


@kernel
def pair_distances(roads: Roads, costs: Array) -> Array:
    distances = np.empty(len(roads.amounts))
    for k in range(len(roads.origins)):
        distance, _ = shortest_tree(roads, costs, roads.origins[k])
        for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
            distances[pair] = distance[roads.destinations[pair]]
    return distances


@kernel
def tied_cycles(roads: Roads, costs: Array, flows: Array, k: int, tolerance: float) -> Array:
    """Return a basis of the cycles in the used part of origin ``k``'s shortest-path subgraph."""
    count, origin = len(roads.passable), roads.origins[k]
    distance, entry = shortest_tree(roads, costs, origin)
    tied = np.zeros(len(costs), np.bool_)
    for link in range(len(costs)):
        tail, head = roads.tails[link], roads.heads[link]
        if flows[link] > 0 and (roads.passable[tail] or tail == origin) and head != origin:
            tied[link] = distance[tail] + costs[link] - distance[head] <= tolerance * distance[head] < np.inf

    # A link counts only if tied links lead to it from the origin, and on from it to a destination.
    leads_on, reached = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    leads_on[roads.destinations[roads.first_pair[k] : roads.first_pair[k + 1]]] = True
    reached[origin] = growing = True
    while growing:
        growing = False
        for link in range(len(costs)):
            if tied[link]:
                tail, head = roads.tails[link], roads.heads[link]
                if leads_on[head] and not leads_on[tail]:
                    leads_on[tail] = growing = True
                if reached[tail] and not reached[head]:
                    reached[head] = growing = True
                    entry[head] = link
    closing = [
        link
        for link in range(len(costs))
        if tied[link] and reached[roads.tails[link]] and leads_on[roads.heads[link]]
        if entry[roads.heads[link]] != link
    ]
    cycles = np.zeros((len(closing), len(costs)), np.int8)
    for row, link in enumerate(closing):
        cycles[row, link] = 1
        for node, sign in ((roads.tails[link], 1), (roads.heads[link], -1)):
            while node != origin:
                cycles[row, entry[node]] += sign
                node = roads.tails[entry[node]]
    return cycles


@kernel
def shortest_flows(roads: Roads, costs: Array) -> Array:
    """Return the link flows if every trip took a shortest path."""
    flows = np.zeros(len(costs))
    for k in range(len(roads.origins)):
        _, entry = shortest_tree(roads, costs, roads.origins[k])
        for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
            link = entry[roads.destinations[pair]]
            while link >= 0:
                flows[link] += roads.amounts[pair]
                link = entry[roads.tails[link]]
    return flows


def no_paths(roads: Roads) -> Paths:
    return Paths(np.zeros(len(roads.amounts) + 1, np.int64), np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0))


@kernel
def link_flows(paths: Paths, count: int) -> Array:
    flows = np.zeros(count)
    for path in range(len(paths.flows)):
        for position in range(paths.first_link[path], paths.first_link[path + 1]):
            flows[paths.links[position]] += paths.flows[path]
    return flows


def pair_trips(paths: Paths) -> Array:
    return np.add.reduceat(paths.flows, paths.first_path[:-1])


def with_shortest(roads: Roads, paths: Paths, costs: Array) -> tuple[Paths, Array]:
    """Drop unused paths and add better ones. Also return the cost of each pair's shortest path."""
    *renewed, pair_costs = _renewed(roads, paths, costs)
    return Paths(*renewed), pair_costs


@kernel
def _renewed(roads: Roads, paths: Paths, costs: Array) -> tuple[Array, Array, Array, Array, Array]:
    nodes, pairs = len(roads.passable), len(roads.amounts)
    first_path = np.zeros(pairs + 1, np.int64)
    first_link = np.zeros(len(paths.flows) + pairs + 1, np.int64)
    links = np.empty(len(paths.links) + 4 * pairs + nodes, np.uint32)
    flows = np.zeros(len(paths.flows) + pairs)
    pair_costs = np.empty(pairs)
    count, size = 0, 0
    for k in range(len(roads.origins)):
        distance, entry = shortest_tree(roads, costs, roads.origins[k])
        for pair in range(roads.first_pair[k], roads.first_pair[k + 1]):
            old_start, old_end = paths.first_path[pair], paths.first_path[pair + 1]
            if size + paths.first_link[old_end] - paths.first_link[old_start] + nodes > len(links):
                links = np.concatenate((links, np.empty(len(links) + nodes, np.uint32)))
            cheapest = np.inf
            for path in range(old_start, old_end):
                if paths.flows[path] > 0:
                    cost = 0.0
                    for position in range(paths.first_link[path], paths.first_link[path + 1]):
                        links[size] = paths.links[position]
                        cost += costs[links[size]]
                        size += 1
                    cheapest = min(cheapest, cost)
                    flows[count] = paths.flows[path]
                    count += 1
                    first_link[count] = size
            node = roads.destinations[pair]
            pair_costs[pair] = distance[node]
            if distance[node] < cheapest * _CLEARLY_SHORTER:
                while entry[node] >= 0:
                    links[size] = entry[node]
                    node = roads.tails[entry[node]]
                    size += 1
                flows[count] = roads.amounts[pair] if count == first_path[pair] else 0.0
                count += 1
                first_link[count] = size
            first_path[pair + 1] = count
    return first_path, first_link[: count + 1], links[:size], flows[:count], pair_costs


@kernel
def _difference(paths: Paths, one: int, other: int, marks: Array, links: Array, signs: Array, size: int) -> int:
    """Append the links that lie on just one of two paths, and return the new size. ``marks`` stays all zero."""
    for path, sign in ((one, 1), (other, -1)):
        for position in range(paths.first_link[path], paths.first_link[path + 1]):
            marks[paths.links[position]] += sign
    for path in (one, other):
        for position in range(paths.first_link[path], paths.first_link[path + 1]):
            link = paths.links[position]
            if marks[link]:
                links[size], signs[size], marks[link] = link, marks[link], 0
                size += 1
    return size


@kernel
def detours(paths: Paths, link_count: int) -> tuple[Array, Array, Array, Array]:
    """List every two paths of a pair, with the links on just one: +1 on the first, -1 on the second."""
    couples, room = 0, 0
    for pair in range(len(paths.first_path) - 1):
        start, end = paths.first_path[pair], paths.first_path[pair + 1]
        couples += (end - start) * (end - start - 1) // 2
        room += (end - start - 1) * (paths.first_link[end] - paths.first_link[start])
    ends, first = np.empty((couples, 2), np.int64), np.zeros(couples + 1, np.int64)
    links, signs = np.empty(room, np.uint32), np.empty(room, np.int8)
    marks = np.zeros(link_count, np.int8)
    couple, size = 0, 0
    for pair in range(len(paths.first_path) - 1):
        for one in range(paths.first_path[pair], paths.first_path[pair + 1]):
            for other in range(one + 1, paths.first_path[pair + 1]):
                size = _difference(paths, one, other, marks, links, signs, size)
                ends[couple, 0], ends[couple, 1] = one, other
                couple += 1
                first[couple] = size
    return ends, first, links, signs


@kernel
def _reprice(link: int, flows: Array, terms: Array, tolls: Array, costs: Array, slopes: Array) -> None:
    """``terms[link]`` has a row of coefficient, power and capacity per term."""
    cost, slope = tolls[link], 0.0
    for k in range(terms.shape[1]):
        coefficient, power, capacity = terms[link, k, 0], terms[link, k, 1], terms[link, k, 2]
        if power == 0:
            cost += coefficient
        elif coefficient > 0:
            load = max(flows[link] / capacity, 1e-30)
            if power == 4:
                rate = coefficient * load * load * load
            elif power == 2 or power == 1:
                rate = coefficient * (load if power == 2 else 1.0)
            else:
                rate = coefficient * load ** (power - 1)
            cost += rate * load
            slope += rate * power / capacity
    costs[link], slopes[link] = cost, slope


@kernel
def meet_demand(paths: Paths, flows: Array, costs: Array, slopes: Array, curves: Curves) -> float:
    """Take a Newton step in each pair's trips towards its curve, with link costs that follow their slopes.

    Return the cost of the trips that were too many or too few.
    """
    first_path, first_link, links, path_flows = paths
    excess = 0.0
    for pair in range(len(curves.trips)):
        if curves.costs[pair] == 0:
            continue
        trips, paid, steepness = 0.0, 0.0, 0.0
        for path in range(first_path[pair], first_path[pair + 1]):
            cost, slope = 0.0, 0.0
            for position in range(first_link[path], first_link[path + 1]):
                cost += costs[links[position]]
                slope += slopes[links[position]]
            trips += path_flows[path]
            paid += path_flows[path] * cost
            steepness += path_flows[path] * slope
        cost = max(paid / trips, 1e-9 * curves.costs[pair])
        shortfall = log(curves.trips[pair] / trips) + curves.elasticity * log(cost / curves.costs[pair])
        excess += cost * trips * abs(shortfall)
        step = shortfall / (1 - curves.elasticity * steepness / cost)
        growth = expm1(min(max(step, -_LONGEST_TRIP_STEP), _LONGEST_TRIP_STEP))
        for path in range(first_path[pair], first_path[pair + 1]):
            added = growth * path_flows[path]
            path_flows[path] += added
            for position in range(first_link[path], first_link[path + 1]):
                flows[links[position]] += added
                costs[links[position]] += added * slopes[links[position]]
    return excess


@kernel
def equalize(
    paths: Paths, flows: Array, terms: Array, tolls: Array, curves: Curves, excess_wanted: float, sweeps: int
) -> tuple[bool, int]:
    """Newton-shift flow between each two paths of a pair, until what dearer paths waste is small.

    Return whether it became small, and the work done, in links visited.
    """
    costs, slopes = np.empty(len(flows)), np.empty(len(flows))
    for link in range(len(flows)):
        _reprice(link, flows, terms, tolls, costs, slopes)
    ends, first, links, signs = detours(paths, len(flows))
    trip_excess = np.inf if curves.elasticity else 0.0
    excess = 0.0
    for sweep in range(sweeps):
        # This visits every path whole, so it waits while routes are the greater fault.
        if trip_excess > excess or (curves.elasticity and excess <= excess_wanted):
            trip_excess = meet_demand(paths, flows, costs, slopes, curves)
            for link in range(len(flows)):
                _reprice(link, flows, terms, tolls, costs, slopes)
        excess = 0.0
        for couple in range(len(ends)):
            one, other = ends[couple, 0], ends[couple, 1]
            if paths.flows[one] == 0 and paths.flows[other] == 0:
                continue
            shift, before = 0.0, 0.0
            for attempt in range(_MOST_ATTEMPTS):
                difference, steepness = 0.0, 0.0
                for position in range(first[couple], first[couple + 1]):
                    difference += signs[position] * costs[links[position]]
                    steepness += slopes[links[position]]
                if attempt == 0:
                    waste = difference * (paths.flows[one] if difference > 0 else -paths.flows[other])
                    excess += waste
                    if waste * len(ends) <= _NEGLIGIBLE_WASTE * excess_wanted:
                        break
                    shift = min(max(difference / steepness, -paths.flows[other]), paths.flows[one])
                    before = difference
                elif difference / before < -_OVERSHOOT:  # Take back half.
                    shift = -np.sign(before) * abs(shift) / 2
                else:
                    break
                paths.flows[one] -= shift
                paths.flows[other] += shift
                for position in range(first[couple], first[couple + 1]):
                    flows[links[position]] -= signs[position] * shift
                    _reprice(links[position], flows, terms, tolls, costs, slopes)
        if max(excess, trip_excess) <= excess_wanted:
            return True, (sweep + 1) * first[-1]
    return False, sweeps * first[-1]


@kernel
def equalize_quadratic(
    paths: Paths, costs: Array, first_entry: Array, columns: Array, entries: Array, excess_wanted: float
) -> None:
    """The same shifts on a quadratic model, whose sparse Hessian may couple the links."""
    ends, first, links, signs = detours(paths, len(costs))
    marks, steepness = np.zeros(len(costs)), np.zeros(len(ends))
    for couple in range(len(ends)):
        for position in range(first[couple], first[couple + 1]):
            marks[links[position]] = signs[position]
        for position in range(first[couple], first[couple + 1]):
            for entry in range(first_entry[links[position]], first_entry[links[position] + 1]):
                steepness[couple] += signs[position] * entries[entry] * marks[columns[entry]]
        for position in range(first[couple], first[couple + 1]):
            marks[links[position]] = 0.0
    for _ in range(_MOST_QUADRATIC_SWEEPS):
        excess = 0.0
        for couple in range(len(ends)):
            one, other = ends[couple, 0], ends[couple, 1]
            difference = 0.0
            for position in range(first[couple], first[couple + 1]):
                difference += signs[position] * costs[links[position]]
            waste = difference * (paths.flows[one] if difference > 0 else -paths.flows[other])
            excess += waste
            if waste > 0:
                shift = min(max(difference / max(steepness[couple], 0.0), -paths.flows[other]), paths.flows[one])
                paths.flows[one] -= shift
                paths.flows[other] += shift
                for position in range(first[couple], first[couple + 1]):
                    for entry in range(first_entry[links[position]], first_entry[links[position] + 1]):
                        costs[columns[entry]] -= signs[position] * shift * entries[entry]
        if excess <= excess_wanted:
            return


@kernel
def side_routes(paths: Paths, link_count: int, least_share: float) -> tuple[Array, Array, Array, Array, Array]:
    """Compare each path that has ``least_share`` of its pair's trips with the pair's busiest one.

    Return those paths, their busiest rivals, and the rows of a sparse matrix: +1 on the links of the path alone,
    and -1 on those of its rival alone.
    """
    sides, mains = np.empty(len(paths.flows), np.int64), np.empty(len(paths.flows), np.int64)
    count, room = 0, 0
    for pair in range(len(paths.first_path) - 1):
        start, end = paths.first_path[pair], paths.first_path[pair + 1]
        if end - start > 1:
            main = start + np.argmax(paths.flows[start:end])
            least = least_share * paths.flows[start:end].sum()
            for path in range(start, end):
                if path != main and paths.flows[path] >= least:
                    sides[count], mains[count] = path, main
                    room += paths.first_link[path + 1] - paths.first_link[path]
                    room += paths.first_link[main + 1] - paths.first_link[main]
                    count += 1
    first = np.zeros(count + 1, np.int64)
    links = np.empty(room, np.uint32)
    signs = np.empty(room, np.int8)
    marks = np.zeros(link_count, np.int8)
    for row in range(count):
        first[row + 1] = _difference(paths, sides[row], mains[row], marks, links, signs, first[row])
    return sides[:count], mains[:count], first, links[: first[-1]], signs[: first[-1]]
