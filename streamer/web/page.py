"""The page's HTML. The daemon links to its scripts; a report carries the same ones inside it."""

from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path

import orjson

STATIC = Path(__file__).with_name("static")
_LIBRARIES = ("vendor/d3.min.js", "vendor/plot.umd.min.js")


@cache
def live_page() -> str:
    return _page(
        "flowshift", '<a href="openapi.json">API</a>', lambda name: f"static/{name}", False
    )


def report_page(title: str) -> tuple[str, str]:
    """The HTML before and after the report's answers, which are JSON with no `<` in it."""

    def embed(name: str) -> str:
        return f"data:text/javascript;base64,{b64encode((STATIC / name).read_bytes()).decode()}"

    licences = "\n".join(path.read_text() for path in sorted(STATIC.glob("vendor/*.LICENSE")))
    page = _page(f"flowshift report: {title}", f"Report on {escape(title)}", embed, True)
    opening = f'{page}<!-- D3 and Observable Plot:\n{licences} -->\n<script id="answers" '
    return f'{opening}type="application/json">', "</script>\n"


def sign_in_page(message: str, has_token: bool) -> str:
    form = """<form method="post"><input hidden value="flowshift" autocomplete="username">
        <input type="password" name="token" aria-label="Token" required autofocus
        autocomplete="current-password"> <button>Open</button></form>"""
    return f"""{_head("flowshift", "connect-src 'none'")}
<section class="card sign-in"><h1>flowshift</h1><p>{escape(message)}</p>{form * has_token}</section>
"""


def _page(title: str, corner: str, locate: Callable[[str], str], is_report: bool) -> str:
    folder = "" if is_report else "./"
    modules = {path.stem: folder + locate(path.name) for path in sorted(STATIC.glob("*.js"))}
    import_map = orjson.dumps({"imports": modules})
    digest = b64encode(sha256(import_map).digest()).decode()
    # The browser itself refuses outside requests, inline scripts and strings set as markup.
    allowed = "data:; connect-src 'none'" if is_report else "'self'; connect-src 'self'"
    policy = f"require-trusted-types-for 'script'; script-src 'sha256-{digest}' {allowed}"
    libraries = "\n".join(f'<script defer src="{locate(name)}"></script>' for name in _LIBRARIES)
    return f"""{_head(title, policy)}
<script type="importmap">{import_map.decode()}</script>
{libraries}
<script type="module" src="{modules["main"]}"></script>
<div class="top">
<strong>flowshift</strong><nav id="trail"></nav><span class="quiet">{corner}</span>
</div>
<p id="notice" class="banner silent" role="status"></p>
<main aria-busy="true"><noscript>This page needs JavaScript.</noscript></main>
"""


def _head(title: str, policy: str) -> str:
    common = "default-src 'none'; base-uri 'none'; img-src data:; style-src 'unsafe-inline'"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{common}; {policy}">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{(STATIC / "page.css").read_text()}</style>"""
