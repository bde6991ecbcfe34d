import argparse

from crackseg.cli.arguments import parse_path
from crackseg.errors import InputError
from crackseg.io.files import write_text
from crackseg.runs import find_runs
from tools.publishing import ROOT
from tools.publishing.config_reference import CONFIG_REFERENCE_PATH, render_config_reference
from tools.publishing.figures import redraw_outdated_figures
from tools.publishing.pages import render_result_pages
from tools.publishing.records import load_records, publish_records


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.publishing")
    parser.add_argument("runs", nargs="*", type=parse_path, help="directories of runs to publish")
    new_runs = [run for directory in parser.parse_args().runs for run in find_runs(directory)]
    written = publish_records(new_runs)
    runs = load_records()
    pages = render_result_pages(runs) | {CONFIG_REFERENCE_PATH: render_config_reference()}
    for path, text in pages.items():
        if not path.exists() or path.read_text("utf-8") != text:
            write_text(path, text)
            written.append(path)
    written += redraw_outdated_figures(runs)
    print("\n".join(str(path.relative_to(ROOT)) for path in written) or "Nothing has changed.")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
