# Every target sets up what it needs on first use; see tools/in-qgis.
RUN := tools/in-qgis
# The folder with forest/, urban/ and egis/. models/forest.md says where the forest data come from.
DATA ?= ../shared/data

.PHONY: demo test lint bench model zip wheel generated

demo:
	$(RUN) python tools/demo.py "$(DATA)" build/demo $(if $(filter file,$(origin DATA)),,--real)

test:
	$(RUN) python -m pytest -q $(TESTS)

lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --package landsight --exclude '/(tests|tools|benchmarks|build)/'

# ONLY="ndvi segment" picks some of them.
bench:
	$(RUN) python benchmarks/run.py "$(DATA)" $(ONLY)

model:
	$(RUN) python tools/make_model.py "$(DATA)/forest" models/forest.onnx

zip:
	python3 tools/make_zip.py dist

wheel:
	$(RUN) python -m pip wheel --quiet --no-deps --wheel-dir dist .

# The workflows and the reference, from their sources.
generated:
	$(RUN) python tools/make_workflows.py
	$(RUN) python tools/make_reference.py docs/reference.md
