import io
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from experiments.report import workers
from experiments.report.rendering import render
from experiments.report.workers import rendering_workers, start_rendering
from stats.style import hep_style

KINDS = ("plain", "log", "narrow log", "inverted", "shared", "inset", "colours")


@hep_style()
def example(kind="plain"):
    figure = Figure(dpi=72)
    ax, *_ = figure.subplots(1 + (kind == "shared"), sharex=True, squeeze=False).flat
    if kind == "inset":
        ax.set_axis_off()
        ax = ax.inset_axes((0, 0.3, 1, 0.7))
    if kind == "colours":
        figure.colorbar(ax.pcolormesh(np.eye(3)))
    ax.plot([0.13, 2.71], [2, 7] if kind == "narrow log" else [2, 700])
    ax.set(xlabel="x", ylabel="y", title=kind, yscale="log" if "log" in kind else "linear")
    ax.yaxis.set_inverted(kind == "inverted")
    for axis in (axis for each in (*figure.axes, ax) for axis in (each.xaxis, each.yaxis)):
        getattr(axis.get_major_formatter(), "set_useMathText", bool)(False)
    return figure


@hep_style()
def pixels(figure):
    figure.set_layout_engine("none")
    figure.savefig(png := io.BytesIO(), format="png", dpi=72)
    return imread(io.BytesIO(png.getvalue()))


@pytest.mark.parametrize("kind", KINDS)
def test_a_figure_looks_as_matplotlib_alone_would_draw_it(kind):
    ours, theirs = example(kind), example(kind)
    render(ours)
    with hep_style():
        theirs.savefig(io.BytesIO(), format="pdf")
    assert np.abs(pixels(ours) - pixels(theirs)).max() < 0.1


@pytest.fixture
def started(monkeypatch):
    processes, start = [], workers._start
    monkeypatch.setattr(workers, "_start", lambda: processes.append(start()) or processes[-1])
    return processes


@pytest.fixture
def waiting(monkeypatch):
    """No figure is taken back from the workers' queue."""
    monkeypatch.setattr("concurrent.futures.Future.cancel", lambda _: False)


def test_a_worker_makes_the_same_files_and_leaves_faults_to_the_command(
    started, waiting, monkeypatch
):
    expected, wrong, unknown_glyph = render(example("log")), example(), example()
    wrong.suptitle(r"$\bad$")
    unknown_glyph.suptitle("質")
    with rendering_workers(1):
        with pytest.raises(ValueError, match="bad"):
            start_rendering(wrong)()
        with pytest.warns(UserWarning, match="missing from font"):
            start_rendering(unknown_glyph)()
        monkeypatch.setattr(workers, "_render", None)
        assert start_rendering(example("log"))() == expected
    assert [worker.poll() is None for worker in started] == [False]


def test_figures_survive_a_dead_worker_and_need_not_be_picklable(started, waiting):
    unpicklable = example()
    unpicklable.axes[0].xaxis.set_major_formatter(lambda x, _: f"{x:g}")
    with rendering_workers(1):
        started[0].kill()
        assert start_rendering(example())() == render(example())
        assert start_rendering(unpicklable)()[0].startswith(b"%PDF")


def test_a_worker_ends_when_its_command_does():
    with workers._start() as worker:
        worker.stdin.close()
        worker.wait(60)


def test_a_command_called_from_python_starts_no_worker(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    (tmp_path / "yields.csv").write_text("signal,background\n3,1\n")
    cli("limit", "--yields", tmp_path / "yields.csv", "--out", tmp_path / "out")
    assert (tmp_path / "out/report.html").exists()


def test_an_interrupt_among_the_last_figures_leaves_an_earlier_run_whole(
    cli, tmp_path, monkeypatch
):
    def interrupt():
        raise KeyboardInterrupt

    def run(signal):
        (tmp_path / "yields.csv").write_text(f"signal,background\n{signal},1\n")
        cli("limit", "--yields", tmp_path / "yields.csv", "--out", tmp_path / "out", "--overwrite")
        return {path: path.read_bytes() for path in tmp_path.glob("out/**/*.json")}

    earlier = run(3)
    monkeypatch.setattr("experiments.report.page.start_rendering", lambda _: interrupt)
    assert len(earlier) > 1
    assert run(4) == earlier
