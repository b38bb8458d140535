"""The round loop's own cost, beside a bare Python loop over respond."""

import time

import numpy as np

import revpref as rp


class Formula(rp.Buyer):
    domain = rp.Box([0, 0], [10, 10])

    def respond(self, prices):
        return 6 / prices - 1


class Trivial(rp.principals.Principal):
    def post(self, history, rng):
        return np.array([2.0, 1.5])


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def report(name, agent, rounds):
    bare = seconds(lambda: [agent.respond(np.array([2.0, 1.5])) for _ in range(rounds)])
    loop = seconds(lambda: Trivial().interact(agent, rounds))
    print(
        f"{name}, {rounds:,} rounds: {loop / rounds * 1e6:.0f} microseconds each, {loop / bare:.1f} times the bare loop"
    )


if __name__ == "__main__":
    for rounds in (1_000, 10_000, 100_000):
        report("built-in buyer", rp.Buyer(rp.functions.Log([6, 4]), Formula.domain), rounds)
        report("one-line buyer", Formula(), rounds)
