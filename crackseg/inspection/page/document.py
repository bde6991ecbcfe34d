"""HTML documents that open from file://, with inline code and a strict Content-Security-Policy."""

import base64
import hashlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

ASSET_DIRECTORY = Path(__file__).with_name("assets")
VIEWER_ASSETS = [ASSET_DIRECTORY / name for name in ("base.css", "viewer.css", "viewer.js")]

quote_url = partial(quote, errors="surrogateescape")


def _format_hash_source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


def render_document(template: Path, assets: Iterable[Path], title: str, **context: object) -> str:
    """Render a template that extends base.html.

    Args:
        template: A Jinja file, which is autoescaped. Style attributes and inline event handlers
            have no effect in it.
        assets: CSS and JavaScript files, which follow the viewer's. The scripts form one module,
            which may load further scripts.
        title: The document's title.
        context: The template's other variables.
    """
    paths = [*VIEWER_ASSETS, *assets]
    style, script = (
        "\n".join(path.read_text(encoding="utf-8") for path in paths if path.suffix == suffix)
        for suffix in (".css", ".js")
    )
    policy = (
        f"default-src 'none'; script-src {_format_hash_source(script)} 'strict-dynamic'; "
        f"style-src {_format_hash_source(style)}; img-src 'self' file: data:; "
        "base-uri 'none'; form-action 'none'"
    )
    loader = FileSystemLoader([template.parent, ASSET_DIRECTORY.parent])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["quote_url"] = quote_url
    return environment.get_template(template.name).render(
        context, title=title, style=style, script=script, content_security_policy=policy
    )
