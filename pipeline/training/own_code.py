"""To import this loads and hashes, at one moment, all of scmm's code that a training's key covers.

A worker may be forked hours later, after an edit. It would then cache what one version trained under another's key.
"""

from importlib import import_module

from scmm.models.catalog import CATALOG
from scmm.pipeline.storage.hashing import code_digest, digest

_MODULES = ("scmm.pipeline.training.jobs", *(entry.module for entry in CATALOG.values()))
DIGEST = digest([code_digest(import_module(module).__name__) for module in _MODULES])
