# Every target sets up what it needs on first use; see tools/in-qgis.
RUN := tools/in-qgis
# The folder with forest/, urban/ and egis/. models/forest.md says where the forest data come from.
DATA ?= ../shared/data

.PHONY: demo test test-windows test-python lint bench model zip wheel generated

demo:
	$(RUN) python tools/demo.py "$(DATA)" build/demo $(if $(filter file,$(origin DATA)),,--real)

test:
	$(RUN) python -m pytest -q -n 2 --dist loadfile $(TESTS)

# The tests that need no QGIS, on Windows Python under Wine. One of them compares its maps with these from Linux.
test-windows:
	$(RUN) python tests/portable_maps.py build/linux-maps
	tools/in-wine -m pytest -q -rfE -p without_qgis -p no:cacheprovider --timeout=240 -n 2 --dist loadfile $(TESTS)

# The same tests on the newest Python that ONNX Runtime is built for. Some Linux systems give QGIS that one.
test-python:
	tools/in-python -m pytest -q -rfE -p without_qgis $(TESTS)

lint: build/bandit
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --package landsight --exclude '/(tests|tools|benchmarks|build)/'
	$(RUN) env PYTHONPATH=build/bandit python -m bandit --quiet --recursive *.py algorithms core gui

# The official plugin repository scans the zip's code with Bandit. It has a folder of its own, as no test needs it.
build/bandit:
	rm -rf $@.draft
	$(RUN) python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --target $@.draft bandit
	mv $@.draft $@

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
