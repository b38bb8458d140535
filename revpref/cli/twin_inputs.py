"""Reading what a command that questions twins was given, and saying how each file was understood."""

from pathlib import Path
from typing import Any

import pandas as pd

from revpref.answers.groups import sales_of
from revpref.cli.studies import numbers_in
from revpref.consumers.agent import Consumer
from revpref.core.agents.base import goods_of
from revpref.core.agents.quasilinear import Buyer
from revpref.core.observations import covariates_of
from revpref.retail.twin import DemandTwin
from revpref.saving import load
from revpref.storage.folders import read_twins, refuse_overwrite, writing
from revpref.support.errors import InputError, counted, listed, suggest
from revpref.support.files import write_text
from revpref.support.labels import folded
from revpref.tables.cells import frame_text
from revpref.tables.plans import Sheet

_MOST_NOTES = 5


class TwinInputs:
    def __init__(
        self, model: Path, observations: Path | None, decimal: Any, encoding: str | None, consumers: bool = False
    ) -> None:
        if decimal not in (None, ".", ","):
            raise InputError('--decimal is "." or ",".')
        self.decimal, self.encoding, self.twins = decimal, encoding, read_twins(model)
        self.sheets: dict[Path, Sheet] = {}
        twins, own_rounds = self.twins.values(), observations is None
        learned_consumers = all(isinstance(twin, Consumer) and twin.observations for twin in twins)
        if learned_consumers and not consumers:
            raise InputError(f"{model} holds consumers, and this command is for buyers. Use revpref predict.")
        if not learned_consumers and not all(isinstance(twin, DemandTwin if own_rounds else Buyer) for twin in twins):
            raise InputError(f"{model} is not a demand twin. Make one with revpref learn, or give --observations.")
        self.goods = list(dict.fromkeys(good for twin in twins for good in goods_of(twin)))
        learned = (
            f", learned from {counted(sum(len(twin.observations) for twin in twins), 'round')}" if own_rounds else ""
        )
        goods = f"{counted(len(self.goods), 'good')} ({listed(self.goods)})"
        print(f"Read {model}: {counted(len(twins), 'twin')} of {goods}{learned}.")
        self.files, self.seen = [observations], self._observations(observations) if observations else None

    def _observations(self, path: Path) -> Any:
        if path.suffix.lower() == ".json":
            return load(path)
        sales = sales_of(path, {"decimal": self.decimal, "encoding": self.encoding}, in_time=True)
        if problem := sales.groups[0].problem:
            raise InputError(problem)
        print(*sales.reading, sep="\n")
        return sales.groups[0].observations

    def sheet(self, path: Path) -> Sheet:
        return self.sheets.setdefault(path, Sheet(path, self.decimal, self.encoding))

    def per_good(self, option: str, text: str | None) -> Any:
        if not text:
            return None
        if "=" in text and not Path(text).is_file():
            return {good: numbers_in(option, value) for good, value in _pairs(option, text).items()}
        return (
            self.sheet(Path(text))
            if Path(text).is_file() or Path(text).suffix[1:].isalpha()
            else numbers_in(option, text)
        )

    def covariates(self, text: str | None) -> Any:
        if not text or "=" not in text or Path(text).is_file():
            return self.sheet(Path(text)) if text else None
        twins = [twin for twin in self.twins.values() if isinstance(twin, DemandTwin)]
        known = list(dict.fromkeys(name for twin in twins for name in covariates_of(twin.observations)))
        known += [f"{name}_{good}" for name in known for good in self.goods]
        pairs = _pairs("--covariates", text)
        if unknown := [name for name in pairs if folded(name) not in map(folded, known)]:
            raise InputError(f'--covariates: the twin has no covariate "{unknown[0]}". {suggest(unknown[0], known)}')
        return Sheet(pd.DataFrame([pairs], ["--covariates"]), ".")

    def show_reading(self) -> None:
        for sheet in self.sheets.values():
            print(*list(sheet.reading)[:_MOST_NOTES], sep="\n")

    def deliver(self, table: pd.DataFrame, out: Path | None, name: str, overwrite: bool, page: str = "") -> None:
        notes = table.attrs["notes"]
        print(
            *notes[:_MOST_NOTES],
            *[f"... and {len(notes) - _MOST_NOTES} more such notes."] * (len(notes) > _MOST_NOTES),
            sep="\n",
        )
        if out is None:
            return
        texts = {f"{name}.csv": frame_text(table)} | ({f"{name}.html": page} if page else {})
        for source in [*self.files, *self.sheets]:
            refuse_overwrite(out, list(texts), overwrite, source)
        with writing(out, list(texts), overwrite):
            for file, text in texts.items():
                write_text(out / file, text)
        print(f"The table is {out / f'{name}.csv'}" + f". Open {out / f'{name}.html'}" * bool(page))


def _pairs(option: str, text: str) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    found = {name.strip(): value.strip() for name, _, value in pairs}
    if len(found) < len(pairs):
        raise InputError(f"{option} gives a name twice. Keep one.")
    return found
