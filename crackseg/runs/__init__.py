"""The run directory and its record. Nothing here imports torch."""

from crackseg.runs.directory import RunDirectory
from crackseg.runs.discovery import Run, find_runs
from crackseg.runs.record import RunRecord, read_record

__all__ = ["Run", "RunDirectory", "RunRecord", "find_runs", "read_record"]
