PYTHON ?= python3
BUILDAH ?= buildah
IMAGE ?= sublet:$(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --editable
# The few tests that the guest runs again with v1 controllers.
HYBRID_TESTS := co_mounts or a_spinner_is_throttled or a_memory_hog or a_reload_undoes_nothing \
	or enables_a_controller or a_restarted_unit or class_ids or chosen_by_name or marks_journal \
	or locked_memory

.PHONY: help run deb image test lint
.PHONY: test-install test-vm test-package test-matrix test-mesos test-kubernetes

help:
	@echo "make run              run the agent on this host (ARGS=--dry-run)"
	@echo "make image            build the container image (IMAGE names it, BASE is its base)"
	@echo "make test             run the tests (PYTEST_ARGS picks some)"
	@echo "make lint             check style, types and the import contract"
	@echo "make test-install     install from a wheel and from git, and try the result"
	@echo "make test-vm          run the kernel and systemd tests in a QEMU guest"
	@echo "make test-mesos       build the module, and test it in the Mesos at SUBLET_TEST_MESOS"
	@echo "make test-kubernetes  test the image and the chart on a real Kubernetes node"

run: .venv/installed
	$(BIN)/sublet agent $(ARGS)

deb:
	debian/build dist

image:
	$(BUILDAH) build --layers --file deploy/Containerfile --tag $(IMAGE) \
		--ignorefile deploy/Containerfile.dockerignore \
		$(if $(BASE),--build-arg BASE=$(BASE)) $(IMAGE_FLAGS) .

test: .venv/installed-dev
	$(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install: .venv/installed-dev
	$(BIN)/pytest tests/install/check_clean_install.py $(PYTEST_ARGS)

test-vm:
	tests/vm/run $(or $(PYTEST_ARGS),-m 'not any_layout')
ifndef PYTEST_ARGS
	tests/vm/run --hybrid -k '$(HYBRID_TESTS)'
endif

test-package: deb
	lintian --fail-on error dist/sublet_*.deb
	tests/package/run $(PYTEST_ARGS)

test-mesos: .venv/installed-dev
	$(BIN)/pytest tests/mesos/check_*.py $(PYTEST_ARGS)

test-kubernetes: .venv/installed-dev
	tests/kubernetes/run $(BIN)/pytest -o 'python_files=check_*.py' -o testpaths=tests/kubernetes \
		$(PYTEST_ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
		sys.exit("Sublet needs Python 3.11 or newer; name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev,browser]'
	@touch .venv/installed $@
