"""An Optuna study of the learning rate and the zoom, which never loads the test images.

    python examples/optuna_search.py --trials 20 --config sead_deepcrack --config cpu

Unknown options go to `lightning fit`. Repeating the command adds trials to the same study.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

import optuna


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--trials", type=int, default=20, help="the number of trials to add")
    parser.add_argument("--out", type=Path, default="runs/optuna", help="one directory per study")
    options, fit_options = parser.parse_known_args()

    def run_trial(trial: optuna.Trial) -> float:
        trial.suggest_float("model.learning_rate", 1e-4, 3e-2, log=True)
        trial.suggest_float("data.augmentation.zoom", 1, 2)
        command = [sys.executable, "-m", "crackseg", "fit", "--skip_test", "--json"]
        command += fit_options or ["--config=quickstart"]
        command += [f"--{key}={value}" for key, value in trial.params.items()]
        command.append(f"--run_dir={options.out / f'trial{trial.number}'}")
        return json.loads(subprocess.check_output(command))["f1"]  # on the validation split

    options.out.mkdir(parents=True, exist_ok=True)
    storage = f"sqlite:///{options.out / 'optuna.db'}"
    study = optuna.create_study(
        study_name="crackseg", storage=storage, direction="maximize", load_if_exists=True
    )
    if study.user_attrs.get("fit_options", fit_options) != fit_options:
        sys.exit(f"error: {options.out} has trials with other options. Pass another --out.")
    study.set_user_attr("fit_options", fit_options)
    # A trial that fails, as when its loss diverges, does not stop the study.
    study.optimize(run_trial, options.trials, catch=subprocess.CalledProcessError)
    if not study.best_trials:
        sys.exit("error: Every trial failed. Fix the errors above, and pass another --out.")
    config = options.out / f"trial{study.best_trial.number}" / "config.yaml"
    print(f"Best validation F1: {study.best_value:.4f} with {study.best_params}")
    print(f"Test that trial once: lightning fit --config {shlex.quote(str(config))}")


if __name__ == "__main__":
    main()
