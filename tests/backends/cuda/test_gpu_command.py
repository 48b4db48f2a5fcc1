"""``python -m benchmarks.gpu``, as far as the emulated device can take it. Its times there mean nothing."""

import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import measure, results
from benchmarks.gpu.engines import ENGINES, OURS
from dualarray.backends.cuda import discovery
from dualarray.core import devices

SIZES = {"hmlstm": 16, "arity10": 8, "rosenbrock": 10}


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
    monkeypatch.setattr(measure, "measure", lambda *args: full_size(*args, n=SIZES[args[1]]))
    monkeypatch.setattr(measure, "_SAMPLES", 1)
    return lambda path: (command.main([*SIZES, "--output", str(path)]), path.read_text("utf-8"))


def test_the_engines_agree_and_the_file_has_every_section(run_here, tmp_path):
    status, text = run_here(tmp_path / "results.md")
    assert status == 0, text
    for expected in ("First-contact checks: passed", "Device tests: passed", "jax failed.", "copy, GB/s"):
        assert expected in text
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.endswith("| none |")]
    measured = {
        row[0]: [engine for engine, cell in zip(ENGINES, row[1:]) if cell[0].isdigit()] for row in rows
    }
    assert measured == {"hmlstm": [*ENGINES][:5], "arity10": [*ENGINES][:5], "rosenbrock": [*ENGINES][:3]}


def test_a_wrong_gradient_fails_the_run(run_here, tmp_path, monkeypatch):
    engine = ENGINES["cupy"]()
    monkeypatch.setitem(ENGINES, "cupy", lambda: engine._replace(to_host=lambda x: 1.01 * x.get()))
    status, text = run_here(tmp_path / "results.md")
    assert status == 1
    assert "| - | cupy |" in text


def test_a_workload_that_raises_is_reported(tmp_path):
    (tmp_path / OURS).mkdir()
    (tmp_path / OURS / "mlp.error").write_text("ZeroDivisionError\n")
    found = results.collect(tmp_path, [OURS], ["mlp"])
    assert not results.is_sound(found)
    assert "ZeroDivisionError" in "".join(results.tables(found))


def test_without_a_gpu_it_writes_no_results(monkeypatch, tmp_path, capsys):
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
