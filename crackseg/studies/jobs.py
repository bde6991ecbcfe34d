"""A job: the commands that train and test one run."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from crackseg.runs import RunDirectory


@dataclass(frozen=True)
class Command:
    name: Literal["fit", "test"]
    directory: RunDirectory  # where it writes results.json
    configs: list[str]
    overrides: list[str]

    @property
    def arguments(self) -> list[str]:
        configs = [f"--config={config}" for config in self.configs]
        save = [f"--save={self.directory.path.name}"] if self.name == "test" else []
        return [self.name, *configs, *self.overrides, *save]


@dataclass(frozen=True, eq=False)
class Job:
    title: str
    commands: list[Command]  # `fit`, followed by the saved tests
    import_directories: list[str]  # which may hold the user's classes

    @property
    def run(self) -> RunDirectory:
        return self.commands[0].directory

    def list_pending_commands(self) -> list[Command]:
        # results.json decides, so an error after it is written, as in wandb, fails nothing.
        return [command for command in self.commands if not command.directory.results.exists()]

    def start_process(
        self, command: Command, variables: Mapping[str, str], uses_log: bool
    ) -> subprocess.Popen[bytes]:
        """Start `command` with additional environment `variables`.

        Its output goes to the run's log if `uses_log`, and else to stderr, since stdout is reserved
        for the tables.
        """
        python_path = [*self.import_directories, os.environ.get("PYTHONPATH")]
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, python_path)), **variables}
        with self.run.log.open("ab") if uses_log else nullcontext(2) as output:
            return subprocess.Popen(
                [sys.executable, "-m", "crackseg", *command.arguments],
                stdout=output,
                stderr=output,
                env={**os.environ, **variables},
            )
