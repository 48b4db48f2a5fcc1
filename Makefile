# Each target sets up the environment that it needs. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3

.PHONY: packages example test test-arm test-windows test-newest bridges endurance lint reference bench clean

example: .venv-example/ready
	.venv-example/bin/python examples/hmlstm.py

test: .venv/ready
	.venv/bin/python -m pytest -q -n auto

test-arm test-windows test-newest:
	PYTHON=$(PYTHON) .ci/platform $(@:test-%=%) $(ARGS)

bridges: .venv-bridges/ready
	.venv-bridges/bin/python -m pytest -q tests/bridges/test_*.py

endurance: .venv/ready
	.venv/bin/python -m tests.trust.endurance
	.venv/bin/python -m tests.programs 0 100000 --every 50

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

reference: .venv/ready
	.venv/bin/python -m docs.reference

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks.run $(ARGS)

packages: .venv-packages/ready
	.venv-packages/bin/python -m pip install --quiet --disable-pip-version-check -r benchmarks/packages/requirements.txt
	.venv-packages/bin/python -m benchmarks.packages $(ARGS)

clean:
	rm -rf .venv .venv-example .venv-bench .venv-packages .venv-bridges .platforms benchmarks/.cache

.venv/ready: EXTRAS = [test,lint]
.venv-bridges/ready: EXTRAS = [bridges]
.venv-bench/ready: EXTRAS = [bench]

%/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dualarray needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --disable-pip-version-check --editable ".$(EXTRAS)"
	touch $@
