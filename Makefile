PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
VERSION := -c 'import sys; print(sys.version_info[:2])'
RUNS ?= runs
STUDIES := ablations comparisons generalization classification ccic_masks recipe
STAGES := hairline_mix_start hairline_mix_continued hairline_mix hairline_mix_long
LAST_STAGE := runs/shipped/$(lastword $(STAGES))
# The recipes read these from the environment, so the shell takes them as plain text.
export BUDGET SEEDS RUNS FROM_SCRATCH ONLY

.PHONY: help install quickstart $(STUDIES) report dashboard results test lint benchmark weights

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z_]+:.*## / {printf "make %-16s%s\n", $$1, $$2}' Makefile
	@echo "Studies take BUDGET=paper|gpu|full|hour|cpu|smoke SEEDS=0,1,2 RUNS=DIR ONLY=NETS FROM_SCRATCH=NETS ARGS=SETTINGS"

install: $(INSTALLED) ## Install crackseg and its development tools into .venv

$(INSTALLED): pyproject.toml .python-version
	@[ ! -e $(BIN)/python ] || [ "$$($(BIN)/python $(VERSION))" = "$$($(PYTHON) $(VERSION))" ] || \
		{ echo "error: .venv was not made by $(PYTHON). Remove it, and try again." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. PyTorch is large, so the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@

quickstart: install ## Train a narrow SEAD-U-Net on generated cracks for about a minute
	$(BIN)/lightning fit --config quickstart

ablations: ## Study: SEAD-U-Net's modules and skips, and the fusion net's blocks
comparisons: ## Study: both nets beside their baselines, on DeepCrack and Crack500
generalization: ## Study: from Crack500 to DeepCrack, at three brightnesses
classification: ## Study: crack or no crack, on CCIC
ccic_masks: ## Study: segmenting CCIC, with masks that you provide
recipe: ## Study: zoom and crop size for SEAD-U-Net, on validation images
$(STUDIES): install
	@exec $(BIN)/crackseg study $@ $${BUDGET:+"--budget=$$BUDGET"} "--seeds=$$SEEDS" \
		"--runs=$$RUNS" "--from_scratch=$$FROM_SCRATCH" "--only=$$ONLY" $(ARGS)

report: install ## Build every table and a web page from the run directories
	@$(BIN)/crackseg report "$$RUNS" $(ARGS)

dashboard: install ## Upload the studies' runs to wandb, and save a workspace there
	@$(BIN)/crackseg dashboard "$$RUNS" $(ARGS)

results: install ## Record the runs in experiments/results, and rewrite docs/results.md
	@$(BIN)/python -m tools.publishing "$$RUNS"

test: install ## Run the tests; those on real data need CRACKSEG_DATA
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: install ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install ## Time training, segmenting and measuring beside their alternatives
	@$(BIN)/python -m pip install --quiet --editable ".[benchmark]"
	$(BIN)/python -m benchmarks $(ARGS)

# Each stage starts from its predecessor's directory under runs/shipped.
weights: install ## Train the shipped model's stages, and copy the result into the package
	mkdir -p runs/shipped
	git show 0ee4986:crackseg/weights/hairline.safetensors > runs/shipped/release_0.1.0.safetensors
	for stage in $(STAGES); do $(BIN)/lightning fit --config $$stage --run_dir runs/shipped/$$stage || exit; done
	rm -f $(LAST_STAGE)/model.onnx
	$(BIN)/crackseg export $(LAST_STAGE) --out $(LAST_STAGE)/model.onnx --int8 \
		"$$($(BIN)/python -c 'from crackseg.data import DeepCrack; print(DeepCrack().root)')/train_img"
	cp $(LAST_STAGE)/model.safetensors crackseg/weights/hairline.safetensors
	cp $(LAST_STAGE)/model.onnx crackseg/weights/hairline.onnx
	for stage in $(STAGES); do cp runs/shipped/$$stage/results.json experiments/results/shipped/$$stage.json; done
