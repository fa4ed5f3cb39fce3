"""docs/notebook.ipynb, as written, in a real kernel."""

import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

import scmm

NOTEBOOK = Path(__file__).parents[1] / "docs/notebook.ipynb"


def test_it_is_stored_without_outputs():
    nbformat.validate(notebook := nbformat.read(NOTEBOOK, 4))
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.slow
def test_it_goes_from_a_table_to_a_study_and_shows_the_progress(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    kernel = AsyncKernelManager(transport="ipc")
    kernel.kernel_spec.argv[0] = sys.executable
    notebook = NotebookClient(nbformat.read(NOTEBOOK, 4), kernel, timeout=900).execute(cleanup_kc=True)
    outputs = next(cell.outputs for cell in notebook.cells if "= scmm.run(" in cell.source)
    shown = "".join(output.get("text", "") for output in outputs)
    assert "to compute" in shown and "epoch   1" in shown and shown.count("\r") < 50
    table = scmm.load("work/studies/models").table.set_index("variant")
    assert set(table.index) == {"scmm", "linear"} and table.test.min() > 0.6
    assert table.dev["scmm"] == pytest.approx(scmm.load("work").metrics["dev"]["emotion"]["weighted_f1"])
