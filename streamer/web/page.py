"""The page's HTML. The daemon links to its scripts; a report carries the same ones inside it."""

from base64 import b64encode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path

from flowshift.streamer.common.json_text import to_json

STATIC = Path(__file__).with_name("static")
_LIBRARIES = ("vendor/d3.min.js", "vendor/plot.umd.min.js")
# Every address on the page is relative, and a proxy may serve it at `/prefix` with no last slash.
_ADD_SLASH = (
    'location.pathname.endsWith("/") || location.replace(`${location.href.split(/[?#]/)[0]}/`'
    " + location.search)"
)


@cache
def live_page() -> str:
    corner = '<a class="view" href="?view=rules">Rules</a><a href="openapi.json">API</a>'
    return _page("flowshift", corner, lambda name: f"static/{name}", False)


def report_page(title: str) -> tuple[str, str]:
    """The HTML before and after the report's answers, which are JSON with no `<` in it."""

    def embed(name: str) -> str:
        return f"data:text/javascript;base64,{b64encode((STATIC / name).read_bytes()).decode()}"

    licences = "\n".join(path.read_text() for path in sorted(STATIC.glob("vendor/*.LICENSE")))
    page = _page(
        f"flowshift report: {title}", f"<span>Report on {escape(title)}</span>", embed, True
    )
    opening = f'{page}<!-- D3 and Observable Plot:\n{licences} -->\n<script id="answers" '
    return f'{opening}type="application/json">', "</script>\n"


def sign_in_page(message: str, has_token: bool) -> str:
    form = """<form method="post"><input hidden value="flowshift" autocomplete="username">
        <input type="password" name="token" aria-label="Token" required autofocus
        autocomplete="current-password"> <button>Open</button></form>"""
    return f"""{_head("flowshift", f"script-src {_allowing(_ADD_SLASH)}")}
<script>{_ADD_SLASH}</script>
<section class="card sign-in"><h1>flowshift</h1><p>{escape(message)}</p>{form * has_token}</section>
"""


def _page(title: str, corner: str, locate: Callable[[str], str], is_report: bool) -> str:
    folder = "" if is_report else "./"
    modules = {path.stem: folder + locate(path.name) for path in sorted(STATIC.glob("*.js"))}
    import_map = to_json({"imports": modules}).decode()
    # The browser itself refuses outside requests, inline scripts and strings set as markup.
    allowed = "data:" if is_report else f"{_allowing(_ADD_SLASH)} 'self'; connect-src 'self'"
    policy = f"require-trusted-types-for 'script'; script-src {_allowing(import_map)} {allowed}"
    libraries = "\n".join(f'<script defer src="{locate(name)}"></script>' for name in _LIBRARIES)
    # Or each level of imports would cost a round trip.
    preloads = "".join(f'<link rel="modulepreload" href="{url}">' for url in modules.values())
    return f"""{_head(title, policy)}
{"" if is_report else f"<script>{_ADD_SLASH}</script>"}
<script type="importmap">{import_map}</script>
{"" if is_report else preloads}
{libraries}
<script type="module" src="{modules["main"]}"></script>
<div id="notice" role="alert"></div>
<div class="top">
<strong>flowshift</strong><nav id="trail"></nav><span class="corner">{corner}</span>
</div>
<main aria-busy="true"><noscript>This page needs JavaScript.</noscript></main>
"""


def _allowing(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"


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
