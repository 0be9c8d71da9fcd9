PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := texbender/example/locomotive

CORPUS ?= ../shared/assets/corpus

.PHONY: demo test lint mini mini-table

demo: .venv/installed
	$(BIN)/texbender texture $(EXAMPLE).glb $(EXAMPLE).jpg --mask $(EXAMPLE)_mask.png -o out/locomotive.glb --model mini --report out/locomotive.json
	$(BIN)/texbender render out/locomotive.glb -o out/locomotive.gif --size 384 --frames 24
	@echo "The textured mesh is out/locomotive.glb, and out/locomotive.gif turns it around."

test: .venv/installed-dev tests/validator/node_modules
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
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

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Khronos's validator runs on Node.js. Without it, the tests that need it skip and say so.
tests/validator/node_modules: tests/validator/package.json
	if command -v npm >/dev/null; then npm install --prefix tests/validator --no-package-lock --silent && touch $@; fi
