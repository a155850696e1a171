"""The command `bench`: that it measures the right thing and reports it. No test judges a speed."""

import json
import math
import time
from dataclasses import replace

import matplotlib.image
import numpy as np
import pytest

from mindspore_cdist._cli import main
from mindspore_cdist._cli.bench import chart, libraries, worker
from mindspore_cdist._cli.bench.accuracy import Sample
from mindspore_cdist._cli.bench.libraries import LIBRARIES
from mindspore_cdist._cli.bench.report import Measurement, Report
from mindspore_cdist._cli.bench.row import OURS
from mindspore_cdist._cli.bench.rows import HEADLINES, ROWS, rows_on_features

pytestmark = pytest.mark.cpu

TOLERANCES = {"bfloat16": 2**-8 + 1e-5, "float16": 2**-11 + 1e-5, "float32": 1e-5, "int32": 0}
MACHINE = {"processor": "A processor", "instruction set": "neon", "threads": "2", "mindspore": "2.10.0"}
SMALL_ROWS = [
    replace(
        row,
        shape=tuple(min(size, 40) for size in row.shape),
        k=min(row.k, 20),
        radius=row.radius and min(row.radius + 0.3, 1),
    )
    for row in ROWS.values()
]


@pytest.mark.parametrize("row", SMALL_ROWS, ids=lambda row: row.name)
def test_the_libraries_compute_what_a_row_says(row):
    inputs = row.inputs()
    sample = Sample(row, inputs)
    for library in (OURS, *(peer for peer in row.peers if peer in ("mindspore", "scipy", "kdtree", "numpy"))):
        values = worker.Trial(row, library, inputs).first_call(sample.indices)["values"]
        assert sample.error(values) <= TOLERANCES[row.dtype]
        assert sample.error(values * 1.1 + 1e-3) > 0.05 or row.data == "equal"


def test_every_peer_has_the_operations_of_its_rows():
    for row in ROWS.values():
        assert all(hasattr(LIBRARIES[peer], row.operation) for peer in row.peers)
        assert row.baseline is None or ROWS[row.baseline].shape == row.shape


def test_the_hard_data_is_as_hard_as_its_name():
    x1, x2 = ROWS["cdist-equal"].inputs()
    assert (x1 == x1[0]).all() and (x2 == x1[0]).all() and x1.any()
    x1, x2 = ROWS["cdist-offset"].inputs()
    assert x1.mean() > 500 * x1.std()
    x1, x2 = ROWS["cdist-denormal"].inputs()
    assert 0 < np.abs(x1 - x2).max() < np.finfo(np.float32).tiny


class Lazy(libraries.NumPy):
    """Returns at once, and needs 10 ms and 64 MB only when it is waited for."""

    size = 0

    def diagflat(self, row, x):
        self.size = len(x)
        return (x,)

    def wait(self, results):
        time.sleep(0.01)
        np.ones(self.size * 4000).sum()


def test_time_and_memory_include_the_wait(monkeypatch):
    monkeypatch.setitem(LIBRARIES, "lazy", Lazy)
    trial = worker.Trial(ROWS["diagflat"], "lazy", [np.ones(2000)])
    assert trial.first_call([0])["peak_bytes"] == pytest.approx(64e6, rel=0.1)
    assert min(trial.turn(0.05)) >= 0.01


@pytest.mark.slow
def test_a_run_reports_as_a_table_as_json_and_as_a_chart(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(libraries.Faiss, "module", "a_module_that_is_not_installed")
    results, picture = tmp_path / "results.json", tmp_path / "chart.png"
    chosen = [f"--library={name}" for name in (OURS, "sgemm", "faiss")]
    files = [f"--json={results}", f"--chart={picture}"]
    assert main(["bench", "cdist-p2", "cdist-one-thread", "--seconds=0.05", *chosen, *files]) == 0

    printed = capsys.readouterr()
    assert "Not installed, so left out: faiss." in printed.err
    assert f"[3/3] cdist-one-thread, {OURS}" in printed.err
    assert "2048 x 2048 x 128" in printed.out
    assert "x cdist-p2" in printed.out
    rows = {row["name"]: row["results"] for row in json.loads(results.read_text())["rows"]}
    assert {name: list(found) for name, found in rows.items()} == {
        "cdist-p2": [OURS, "sgemm"],
        "cdist-one-thread": [OURS],
    }
    ours = rows["cdist-p2"][OURS]
    assert 0 < ours["error"] < 1e-5
    assert ours["output_bytes"] == 2048 * 2048 * 4
    assert 0.9 * ours["output_bytes"] < ours["peak_bytes"] < ours["output_bytes"] + 32e6
    assert rows["cdist-p2"]["sgemm"]["error"] is None
    assert matplotlib.image.imread(picture).std() > 0.05


@pytest.mark.slow
def test_a_peer_that_crashes_fails_the_run_but_not_the_others(tmp_path, capsys, monkeypatch):
    (tmp_path / "faiss.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert main(["bench", "cdist-p2", "--seconds=0.01", "--library=faiss", "--library=sgemm"]) == 1
    printed = capsys.readouterr()
    assert "a broken installation" in printed.err
    assert "sgemm" in printed.out


def test_nothing_to_measure_is_an_error(capsys):
    assert main(["bench", "diagflat", "--library=scipy"]) == 2
    assert "None of these rows" in capsys.readouterr().err


def test_list_shows_the_rows_that_match(capsys):
    assert main(["bench", "--list", "floor*"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == ["floor_divide-float32", "floor_divide-int32"]


def test_a_report_of_every_row_keeps_ratios_infinities_and_nan(tmp_path):
    ours, peer = Measurement(0.002, 0.001, 9, 0, 4, 0.0), Measurement(0.007, 0.006, 3, 10**9, 4, math.nan)
    report = Report(MACHINE, {name: {OURS: ours, **dict.fromkeys(ROWS[name].peers, peer)} for name in ROWS})
    assert "MindSpore 7.00 ms 3.50 3 1000.0 MB nan" in " ".join(report.table().split())

    report.save(tmp_path / "results.json")
    saved = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    row = next(row for row in saved["rows"] if row["name"] == "cdist-pinf")
    assert (row["p"], row["results"]["torch"]["error"]) == ("inf", "nan")

    chart.draw(report, tmp_path / "chart.svg")
    drawn = (tmp_path / "chart.svg").read_text()
    assert all(title in drawn for title in HEADLINES.values()) and ROWS["pdist"].title not in drawn
    del report.rows["cdist-p2"]
    chart.draw(report, tmp_path / "chart.svg")
    drawn = (tmp_path / "chart.svg").read_text()
    assert all(row.title in drawn for row in ROWS.values())
    assert "3.5\N{MULTIPLICATION SIGN}" in drawn


def test_no_ratio_is_quoted_against_a_peer_far_below_its_matrix_product(tmp_path):
    seconds = {OURS: 0.001, "sgemm": 0.002, "torch": 0.004, "faiss": 0.012}
    report = Report(
        MACHINE, {"nearest-k10": {name: Measurement(t, t, 1, 0, 0, 0.0) for name, t in seconds.items()}}
    )
    *_, torch, faiss = (" ".join(line.split()) for line in report.table().splitlines())
    assert torch == "PyTorch 4.00 ms 4.00 1 0.0 MB 0.0e+00"
    assert faiss == "faiss 12.00 ms 1 0.0 MB 0.0e+00 far below its matrix product: no ratio"


def test_rows_on_given_features(tmp_path, capsys):
    features = np.arange(200.0).reshape(100, 2)
    np.save(tmp_path / "mine.npy", features)
    assert main(["bench", "--list", f"--features={tmp_path}/mine.npy"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 7
    own, held_out, *_, backward, _ = rows_on_features(tmp_path / "mine.npy", 100, 2)
    assert [x.shape for x in backward.inputs()] == [(100, 2), (100, 2), (100, 100)]
    assert all(sorted(x[:, 0]) == list(features[:, 0]) for x in own.inputs())
    assert sorted(np.concatenate(held_out.inputs())[:, 0]) == list(features[:, 0])
    with pytest.raises(SystemExit):
        main(["bench", f"--features={tmp_path}/missing.npy"])
    assert "missing.npy" in capsys.readouterr().err
