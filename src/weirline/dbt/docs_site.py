"""dbt's docs site as one page, with the images of `asset-paths` in it.

The page is shown in a sandbox, from which it can fetch nothing.
"""

import base64
import json
import mimetypes
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from weirline.errors import BadInput

KEY = "docs/index.html"
WRITTEN_BY = "dag"  # in the object's metadata: the id of that DAG, quoted as in a URL
IMAGE_BYTES = 50_000_000

_SHOW = """<script>((images) => new MutationObserver(() => {
  for (const image of document.querySelectorAll("img:not([src^='data:'])")) {
    const path = decodeURI(image.getAttribute("src") || "").replace(/^\\.?\\//, "");
    if (Object.hasOwn(images, path)) image.src = images[path];
  }
}).observe(document, {childList: true, subtree: true}))(%s)</script>"""


def page(target: Path, scrub: Callable[[str], str]) -> bytes:
    """From what `dbt docs generate --static` left in `target`. `scrub` takes secrets from JSON."""
    site, images, size = (target / "static_index.html").read_text("utf-8"), {}, 0
    # The rest of the page is dbt's own code, which would break if a secret matched a word of it.
    for name in ("manifest.json", "catalog.json"):
        written = (target / name).read_text("utf-8")
        site = site.replace(written, scrub(written)) if written in site else scrub(site)
    for path in sorted(target.rglob("*")):
        kind = mimetypes.guess_type(path.name)[0] or ""
        spellings = (json.dumps(path.name)[1:-1], quote(path.name), path.name)
        if kind.startswith("image/") and path.is_file() and any(s in site for s in spellings):
            if (size := size + path.stat().st_size) > IMAGE_BYTES:
                raise BadInput("The images that the docs show are over 50 MB. Make them smaller.")
            data = base64.b64encode(path.read_bytes()).decode()
            images[path.relative_to(target).as_posix()] = f"data:{kind};base64,{data}"
    return (site + _SHOW % json.dumps(images).replace("<", "\\u003c")).encode()
