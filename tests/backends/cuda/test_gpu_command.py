"""``python -m benchmarks.gpu``, as far as the emulated device can take it. Its times there mean nothing."""

import sys

import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import measure, results
from benchmarks.gpu.by_hand import BY_HAND
from benchmarks.gpu.engines import ENGINES, OURS, OURS_JIT
from dualarray.backends.cuda import discovery
from dualarray.core import devices

SIZES = {"hmlstm": 16, "arity10": 8, "rosenbrock": 10, "wave": 6}


@pytest.fixture
def run_here(emulator, monkeypatch):
    """Runs the command with its measurements in this process, where the emulated device is."""

    def run_python(arguments, seconds, **environment):
        if arguments[1] == "pytest":
            return "passed", "1 passed"
        if arguments[2] in ("jax", "torch.compile"):
            return "failed", "ModuleNotFoundError"
        measure.main(*arguments[2:])
        return "passed", ""

    full_size = measure.measure
    monkeypatch.setattr(command, "run_python", run_python)
    monkeypatch.setattr(
        measure,
        "measure",
        lambda *args: full_size(*args, n=SIZES[args[1]], **{"steps": 3} if args[1] == "wave" else {}),
    )
    monkeypatch.setattr(measure, "_SAMPLES", 1)
    return lambda path: (command.main([*SIZES, "--output", str(path)]), path.read_text("utf-8"))


def test_the_engines_agree_and_the_file_has_every_section(run_here, tmp_path):
    status, text = run_here(tmp_path / "results.md")
    assert status == 0, text
    assert text.index("Graph capture: passed") < text.index("First-contact")
    for expected in ("First-contact checks: passed", "Device tests: passed", "jax failed.", "copy, GB/s"):
        assert expected in text
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.endswith("| none |")]
    measured = {
        row[0]: [engine for engine, cell in zip(ENGINES, row[1:]) if cell[0].isdigit()] for row in rows
    }
    assert measured == {name: [*ENGINES][: 5 if name in BY_HAND else 3] for name in SIZES}


def test_a_wrong_gradient_fails_the_run(run_here, tmp_path, monkeypatch):
    engine = ENGINES["cupy"]()
    monkeypatch.setitem(ENGINES, "cupy", lambda: engine._replace(to_host=lambda x: 1.01 * x.get()))
    status, text = run_here(tmp_path / "results.md")
    assert status == 1
    assert "| - | cupy |" in text


def test_a_failure_of_jit_alone_fails_the_run(run_here, tmp_path, monkeypatch):
    engine = ENGINES[OURS_JIT]()
    monkeypatch.setitem(ENGINES, OURS_JIT, lambda: engine._replace(prepare=lambda name, loss: 1 / 0))
    status, text = run_here(tmp_path / "results.md")
    assert status == 1
    assert "dualarray jit failed on hmlstm" in text


def test_a_missing_package_is_named_at_once(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "optree", None)
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    with pytest.raises(SystemExit, match="2"):
        command.main(["--output", str(tmp_path / "results.md")])
    assert "optree, platformdirs" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_workload_that_raises_is_reported(tmp_path):
    (tmp_path / OURS).mkdir()
    (tmp_path / OURS / "mlp.error").write_text("ZeroDivisionError\n")
    found = results.collect(tmp_path, [OURS], ["mlp"])
    assert not results.is_sound(found)
    assert "ZeroDivisionError" in "".join(results.tables(found))


def test_without_a_gpu_it_writes_no_results(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(command, "REQUIRED", ())
    monkeypatch.setattr(discovery, "driver_version", lambda: None)
    monkeypatch.setattr(devices, "_gpus", {})
    with pytest.raises(SystemExit, match="2"):
        command.main(["--output", str(tmp_path / "results.md")])
    assert "no NVIDIA driver" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_how_a_step_ends():
    assert command.run_python(["-c", "print(7)"], 600) == ("passed", "7\n")
    assert command.run_python(["-c", "raise SystemExit('no')"], 600) == ("failed", "no\n")
    assert command.run_python(["-c", "import signal; signal.pause()"], 0)[0] == "ran out of time"
