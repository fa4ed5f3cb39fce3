import importlib
import sys

from scmm.models.catalog import CATALOG
from scmm.pipeline.storage import hashing
from scmm.pipeline.training import own_code, runs


def test_a_later_worker_reads_none_of_the_code_in_a_trainings_key_again(monkeypatch):
    hashing._syntax_of.cache_clear()
    importlib.reload(own_code)
    monkeypatch.setattr(hashing, "find_spec", None)  # by which it would find an edited file
    for module in (runs.__name__, *(entry.module for entry in CATALOG.values())):
        assert module in sys.modules and hashing.code_digest(module)
