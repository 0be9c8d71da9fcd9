PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := texbender/example/locomotive

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/texbender texture $(EXAMPLE).glb $(EXAMPLE).jpg -o out/locomotive.glb --report out/locomotive.json
	$(BIN)/texbender render out/locomotive.glb -o out/locomotive.gif --size 384 --frames 24
	@echo "The textured mesh is out/locomotive.glb, and out/locomotive.gif turns it around."

test: .venv/installed-dev tests/validator/node_modules
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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
