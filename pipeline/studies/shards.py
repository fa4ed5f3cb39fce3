"""`--shard I/N`: which of a study's runs or searches are one process's. Every shard works that out alone."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from scmm.errors import ScmmError
from scmm.pipeline.studies.plan import Trial
from scmm.pipeline.studies.runs import fitted_encoders


class Shard(NamedTuple):
    number: int  # from 1
    total: int

    @classmethod
    def parse(cls, given: str) -> Self:
        found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", given.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise ScmmError(f'--shard is "{given}". Give I/N for the I-th of N shares, with I from 1 to N, as in 2/4.')
        return cls(int(found[1]), int(found[2]))

    def share_of(self, runs: Sequence[Trial]) -> list[Trial]:
        """Dealt like cards, which spreads the slow variants. But runs that need one fitted encoder stay together."""
        if not any(fitted_encoders(run.config) for run in runs):
            return list(runs[self.number - 1 :: self.total])
        ordered = sorted(runs, key=lambda run: (run.fold or 0, repr(fitted_encoders(run.config))))
        return ordered[len(runs) * (self.number - 1) // self.total : len(runs) * self.number // self.total]
