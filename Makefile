PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
export DENO_NO_UPDATE_CHECK := 1
# Two tests run at once, so each gets one thread. They start hundreds of processes, which should not each compile scmm.
PYTEST = OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE PYTHONDONTWRITEBYTECODE= "$(VENV)/bin/pytest" $(PARALLEL)
PARALLEL ?= -n 2 --dist loadfile --no-loadscope-reorder
ENVIRONMENTS ?= build

.PHONY: run test check newest oldest gpu lint browser latex install params picture

run: install
	"$(VENV)/bin/dvc" repro

test: lint browser latex
	$(PYTEST) -m "not smoke"

check: lint
	$(PYTEST) -m "not slow"

# A fresh environment at one end of pyproject.toml's ranges. For the oldest, each floor becomes a pin, since a resolver
# that merely prefers old versions would pass over a floor that cannot be installed.
newest oldest: VENV = $(abspath $(ENVIRONMENTS))/$@
newest: FLOORS := d
oldest: FLOORS := s/^    "([^">]+)>=([^",]+).*/\1==\2/p
newest oldest:
	$(PYTHON) -m venv --clear "$(VENV)"
	"$(VENV)/bin/python" -m pip install --quiet uv
	sed -En '$(FLOORS)' pyproject.toml > "$(VENV)/floors.txt"
	"$(VENV)/bin/uv" pip install --python "$(VENV)" --constraints "$(VENV)/floors.txt" --editable ".[dev]"
	"$(VENV)/bin/uv" pip install --python "$(VENV)" --no-deps resemblyzer
	PATH="$(VENV)/bin:$$PATH" $(PYTEST) -m "smoke or not slow"
	$(PYTEST) tests/extractors/test_architectures.py

gpu: install
	"$(VENV)/bin/python" -m benchmarks.gpu

# mypy and import-linter cannot follow setuptools' package-dir, so they read the package through a tree of links.
lint: install
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/deno" lint --quiet
	"$(VENV)/bin/deno" fmt --check --quiet
	mkdir -p build/package/scmm
	ln -sfn ../../../pipeline ../../../extractors ../../../models build/package/scmm/
	cd build/package/scmm && rm -f ./*.py && ln -s ../../../scmm/*.py .
	cd build/package && "$(VENV)/bin/lint-imports" --no-logo --no-cache ../../pyproject.toml
	cd build/package && "$(VENV)/bin/mypy" --config-file ../../pyproject.toml --package scmm

# The pages are tested in Chromium: the system's, Debian's in a container, or else Playwright's own.
browser: install
	command -v chromium \
		|| { test "$$(id -u)" = 0 && test -f /etc/debian_version && apt-get update -qq \
			&& apt-get install -qq chromium fonts-noto-cjk; } \
		|| "$(VENV)/bin/playwright" install --only-shell chromium

# A study's tables are compiled with pdfLaTeX: the system's, or Debian's in a container. Elsewhere those tests skip.
latex:
	command -v pdflatex || test "$$(id -u)" != 0 || test ! -f /etc/debian_version \
		|| { apt-get update -qq && apt-get install -qq --no-install-recommends texlive-latex-base texlive-latex-recommended; }

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --upgrade pip
	.venv/bin/python -m pip install --constraint constraints.txt --editable ".[dev,ray]"
	# Only its weights are used, and what it depends on needs a compiler.
	.venv/bin/python -m pip install --constraint constraints.txt --no-deps resemblyzer
	touch $@

# params.yaml, as `scmm init` writes it, and docs/settings.md are written from the typed settings.
params: install
	rm -rf build/workspace
	"$(VENV)/bin/scmm" init build/workspace
	cp build/workspace/params.yaml params.yaml
	rm -rf build/workspace
	"$(VENV)/bin/python" docs/write_settings.py

# docs/report.png, from a run on the demo in a workspace of its own.
picture: browser
	rm -rf build/demo
	"$(VENV)/bin/scmm" init build/demo
	cd build/demo && "$(VENV)/bin/dvc" repro
	"$(VENV)/bin/python" docs/write_picture.py build/demo/results/report.html
