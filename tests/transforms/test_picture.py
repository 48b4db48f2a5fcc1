import threading
from xml.etree import ElementTree

import numpy as np

import dualarray as xp
from dualarray.autodiff.tape import Node
from dualarray.core.values import Pending
from tests.checks import LARGE

X = np.linspace(0, 1, LARGE)


def normalised(x):
    y = np.exp(x)  # </text><script>alert("&")</script>
    total = np.sum(y)
    return np.sum(np.sin(y / total))


def offsets(lines):
    assert {line.file for line in lines} == {__file__}
    return {(line.number - normalised.__code__.co_firstlineno, line.derivative) for line in lines}


def texts(report):
    return [text.text for text in ElementTree.fromstring(report._repr_svg_()).findall(".//{*}text")]


def test_kernels_and_tape_nodes_know_their_lines():
    report = xp.explain(xp.grad(normalised), X)
    assert offsets(report.kernels[0].lines) == {(1, False), (2, False)}
    assert {(1, True), (3, True)} <= offsets(report.kernels[-1].lines)
    assert [offsets(node.lines) for node in report.tape] == [{(number, False)} for number in (1, 2, 3, 3)]


def test_the_picture_shows_source_kernels_and_bytes_as_text():
    report = xp.explain(xp.grad(normalised), X)
    shown = "\n".join(texts(report))
    assert 'y = np.exp(x)  # </text><script>alert("&")</script>' in shown
    assert "kernel 0" in shown and "holds 800 kB" in shown
    assert "<script" not in report.svg()


def test_the_picture_of_a_long_tape_is_short_and_needs_no_source():
    def f(x):
        for _ in range(200):
            x = np.sum(x) * x
        return np.sum(x)

    assert "tape: the 12 largest of 401" in texts(xp.explain(xp.grad(f), np.array([0.5, 0.5])))
    lost = eval(compile("lambda x: x * x", "<lost\x01&>", "eval"))
    assert "<lost &>" in texts(xp.explain(xp.grad(lost), 1.0))
    assert "nothing was deferred" in texts(xp.explain(np.sin, 1.0))


def test_lines_are_noted_only_while_explain_runs():
    before, inside, done = (Pending.__init__, Node.__init__), threading.Event(), threading.Event()

    def slow(x):
        inside.set()
        done.wait()
        return normalised(x)

    reports = []
    other = threading.Thread(target=lambda: reports.append(xp.explain(xp.grad(slow), X)))
    other.start()
    inside.wait()
    try:
        xp.explain(np.sin, 1.0)
    finally:
        done.set()
        other.join()
    assert offsets(reports[0].kernels[0].lines) == {(1, False), (2, False)}
    assert (Pending.__init__, Node.__init__) == before
