"""The example notebook, in a real kernel."""

import re

import nbformat
import pytest
from archives import ROOT
from nbclient import NotebookClient

CHECKS = """
import sys
assert "matplotlib.pyplot" not in sys.modules
rmse = scores.query("lead_hours == 6").pivot(index="channel", columns="forecast", values="rmse")
assert (rmse.model < rmse.persistence).all(), rmse
assert Path(scores.attrs["report"]).exists()
assert project.lineage("first")["artifacts"]["dataset"] == ds.version
"""


@pytest.mark.integration
def test_the_notebook_goes_from_files_to_a_map_a_model_and_scores(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "examples/first_model.ipynb", as_version=4)
    for cell in notebook.cells:  # This model compiles much faster than the default.
        cell.source = re.sub(
            r'"model_options": {.*?}', '"model": "linear_model:Linear"', cell.source
        )
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    client = NotebookClient(notebook, timeout=280, resources={"metadata": {"path": tmp_path}})
    bars = []
    process_message = client.process_message

    def note_bars(message, *others):
        if "<progress" in message["content"].get("data", {}).get("text/html", ""):
            bars.append(message["content"]["data"]["text/plain"].partition(":")[0])
        return process_message(message, *others)

    client.process_message = note_bars
    client.execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.output_type == "stream"]
    dataset, picture, _, scores = [out.data for out in outputs if "execution_count" in out]
    assert "every 6 h" in dataset["text/html"]
    assert "image/png" in picture
    assert "persistence" in scores["text/html"]
    assert {"Hashing files", "Training"} <= set(bars)
