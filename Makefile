PYTHON ?= $(firstword $(shell command -v python$(file < .python-version)) python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PACKAGING := pyproject.toml setup.py constraints.txt

# Mesa's EGL draws the twin with no display. The tests step the system clock with libfaketime and
# open the console in Chromium, and pyrealsense2 needs libusb.
DEMO_PACKAGES := libegl1 libopengl0 libgl1 libgl1-mesa-dri
TEST_PACKAGES := chromium libfaketime libusb-1.0-0

# The venv brings its own ROS, which must not be mixed with one that the shell has sourced.
unexport PYTHONPATH AMENT_PREFIX_PATH LD_LIBRARY_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE

.PHONY: demo test setup lint format system-demo system-test

demo: system-demo .venv/.demo
	$(BIN)/robostage demo $(ARGS)

# Tests that keep real time run one by one, and those that mostly wait run together. The rest use what time is left.
# A shared machine can pause for longer than a watchdog allows, so the first two kinds get more tries, which are listed.
test: lint
	@$(BIN)/python -m compileall -q src
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	chrt --idle 0 $(BIN)/pytest -m patient --timeout 0 > .venv/patient.log 2>&1 & \
	$(BIN)/pytest --reruns 2 --rerun-show-tracebacks --numprocesses 4 --maxschedchunk 1 -m 'not (alone or patient or last)' && \
	$(BIN)/pytest --reruns 2 --rerun-show-tracebacks -m alone && \
	$(BIN)/pytest -m last test/unit/test_splats.py test/unit/test_reconstruct.py; status=$$?; \
	wait $$! || status=1; cat .venv/patient.log; exit $$status
endif

setup: $(BIN)/pip
	@$(MAKE) --no-print-directory --jobs 2 system-test .venv/.test

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

system-demo:
	@.ci/install-packages $(DEMO_PACKAGES)

system-test:
	@.ci/install-packages $(DEMO_PACKAGES) $(TEST_PACKAGES)

$(BIN)/pip: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 15) and "RoboStage needs Python 3.12 to 3.14. Name one with PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/install-packages python3-venv
	$(PYTHON) -m venv --clear .venv

.venv/.demo: $(PACKAGING) | $(BIN)/pip
	$(PIP) --editable '.[ros]'
	@touch $@

# pip would compile on one core, and all that is never imported too. A few of those files are not for this Python.
.venv/.test: $(PACKAGING) | $(BIN)/pip
	$(PIP) --no-compile --editable '.[ros,dev]'
	@$(BIN)/python -m compileall -qq -j 0 -x '/(tests|transformers/models)/' .venv/lib || true
	@touch $@ .venv/.demo
