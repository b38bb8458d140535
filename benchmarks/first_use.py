"""The README's commands in new processes, on first use and later, against importing the libraries they need.

Give commands' names to run only those. An empty folder for compiled code stands for a fresh install.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import timed

import revpref as rp

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = "import pandas, scipy.optimize, matplotlib"
REPEATS = 3
COMMANDS = {
    "new": "new",
    "audit": "audit lab.csv --by subject --kind consumer --overwrite",
    "audit-sales": "audit sales.csv --overwrite",
    "learn-lab": "learn lab.csv --by subject --kind consumer --out lab --overwrite",
    "learn-stores": "learn stores.csv --by store --good item --covariates deal,holiday --costs cost --pool --out stores"
    " --overwrite",
    "learn-picks": "learn commutes.csv --by person --good mode --choice chosen --covariates minutes,rain --out picks"
    " --overwrite",
    "calibrate": "calibrate links.csv trips.csv counts.csv --out town --overwrite",
    "flows": "flows town proposal.csv --out flows --overwrite",
    "tolls": "tolls town --high 15 --out tolls --overwrite",
    "run": "run pricing.yaml --out pricing --overwrite",
}


def write_inputs(folder):
    """Write the manual's town, the shipped samples, and a lab of 4 subjects with 20 budgets each."""
    for name, text in re.findall(r'```csv title="(\S+)"\n(.*?)```', (ROOT / "docs/routing.md").read_text(), re.DOTALL):
        (folder / name).write_text(text)
    for name in ("stores.csv", "commutes.csv", "sales.csv", "pricing.yaml"):
        (folder / name).write_bytes((ROOT / "scenarios" / name).read_bytes())
    rng, tables = np.random.default_rng(0), []
    for subject in range(4):
        person = rp.Consumer(rp.functions.CES(rng.uniform(1, 2, 2), rho=0.3, degree=1), budget=100, noise=0.25)
        seen = person.observe(rng.uniform(1, 5, (20, 2)), seed=rng)
        table = pd.DataFrame(np.hstack([seen.prices, seen.choices]), columns=["p_x", "p_y", "q_x", "q_y"])
        tables.append(table.assign(subject=subject))
    pd.concat(tables).to_csv(folder / "lab.csv", index=False)


def seconds(words, folder, cache):
    # Installing writes the bytecode, so that is no part of the first use.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    return timed(subprocess.run, [sys.executable, *words], **options)[0]


def main(names):
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name))
        for name in names:
            words, times = ["-m", "revpref", *COMMANDS[name].split()], []
            for repeat in range(REPEATS):
                cache = folder / f"cache-{name}-{repeat}"
                times.append([seconds(words, folder, cache) for words in (words, words, ["-c", LIBRARIES])])
            first, later, imports = np.median(times, axis=0)
            compiled = "compiles" if any(cache.rglob("*.nbc")) else "compiles nothing"
            print(
                f"{name}: first {first:.1f} s, {first / later:.2f} times later; later {later:.1f} s, "
                f"{later / imports:.2f} times the imports' {imports:.1f} s; {compiled}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or COMMANDS)
