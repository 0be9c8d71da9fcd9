PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := texbender/example/locomotive

CORPUS ?= ../shared/assets/corpus

LOWEST ?= .venv-lowest
NEWEST ?= .venv-newest
# Between them, these call every library but Open3D, in a few minutes.
QUICK_TESTS := tests/assets tests/conformance tests/flow tests/imaging tests/renderers tests/training \
	tests/test_installed.py $(wildcard tests/exports/test_exports.py) \
	tests/apps/test_cli.py tests/apps/test_viewer_state.py tests/evaluation/test_metrics.py \
	tests/models/test_bundled.py tests/models/test_networks.py tests/alignment/test_weights.py \
	tests/datasets/test_jobs.py::test_a_dask_cluster_that_loses_a_worker_builds_the_same_set
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-lowest test-newest lint mini mini-table

demo: .venv/installed
	$(BIN)/texbender texture $(EXAMPLE).glb $(EXAMPLE).jpg --mask $(EXAMPLE)_mask.png -o out/locomotive.glb --model mini --report out/locomotive.json
	$(BIN)/texbender render out/locomotive.glb -o out/locomotive.gif --size 384 --frames 24
	@echo "The textured mesh is out/locomotive.glb, and out/locomotive.gif turns it around."

test: .venv/installed-dev tests/validator/node_modules
	$(ONE_THREAD) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

# The lower bounds are those for Python 3.11: later Pythons have no wheels of them.
test-lowest: tests/validator/node_modules
	test -x $(LOWEST)/bin/pip || python3.11 -m venv $(LOWEST)
	$(LOWEST)/bin/python scripts/make_lowest_pins.py > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/lowest.txt --editable '.[test]'
	$(ONE_THREAD) $(LOWEST)/bin/pytest $(QUICK_TESTS) $(PYTEST_FLAGS)

test-newest: tests/validator/node_modules
	test -x $(NEWEST)/bin/pip || $(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[test]'
	$(ONE_THREAD) $(NEWEST)/bin/pytest $(QUICK_TESTS) $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Every step resumes where it stopped.
runs/mini/base/done: .venv/installed
	$(BIN)/texbender dataset build $(CORPUS) -o runs/mini/data --resolution 64 --until voxels
	$(BIN)/texbender train configs/mini/autoencoder.toml
	$(BIN)/texbender train configs/mini/base.toml
	touch $@

mini: runs/mini/base/done
	$(BIN)/texbender train configs/mini/shipped-adapter.toml
	cp -R runs/mini/base/export/. texbender/mini
	cp -R runs/mini/shipped-adapter/export/. texbender/mini/adapter

mini-table: runs/mini/base/done
	for run in standard alignment feedback-x_t feedback-clean; do \
		$(BIN)/texbender train configs/mini/$$run.toml || exit; done
	$(BIN)/texbender dataset build $(CORPUS) -o runs/mini/data --model runs/mini/base/export \
		--views 1 --view-size 128 --rig renderers/mini.toml
	for report in table sweeps; do \
		$(BIN)/texbender evaluate runs/mini/data -o runs/mini/$$report --config configs/mini/$$report.toml || exit; done

# The demo needs no extra. These two are for `mini` and `mini-table`.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[metrics,train]'
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Khronos's validator runs on Node.js. Without it, the tests that need it skip and say so.
tests/validator/node_modules: tests/validator/package.json
	if command -v npm >/dev/null; then npm install --prefix tests/validator --no-package-lock --silent && touch $@; fi

# Blender as a Python module, for the tests of the extension and the exports. It needs Python 3.11, NumPy 1 and 1 GB.
.venv-bpy/installed:
	test -x .venv-bpy/bin/pip || python3.11 -m venv .venv-bpy
	.venv-bpy/bin/pip install --quiet --no-compile bpy==4.2.23 'numpy<2'
	touch $@
