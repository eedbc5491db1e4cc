"""dbt's docs site as one page, with the images of `asset-paths` in it.

The page is shown in a sandbox, from which it can fetch nothing.
"""

import base64
import json
import mimetypes
from pathlib import Path
from urllib.parse import quote

from weirline.errors import BadInput

KEY = "docs/index.html"
IMAGE_BYTES = 50_000_000

_SHOW = """<script>((images) => new MutationObserver(() => {
  for (const image of document.querySelectorAll("img:not([src^='data:'])")) {
    const path = decodeURI(image.getAttribute("src") || "").replace(/^\\.?\\//, "");
    if (Object.hasOwn(images, path)) image.src = images[path];
  }
}).observe(document, {childList: true, subtree: true}))(%s)</script>"""


def page(target: Path) -> bytes:
    """From what `dbt docs generate --static` left in `target`."""
    site, images, size = (target / "static_index.html").read_text("utf-8"), {}, 0
    for path in sorted(target.rglob("*")):
        kind = mimetypes.guess_type(path.name)[0] or ""
        spellings = (json.dumps(path.name)[1:-1], quote(path.name), path.name)
        if kind.startswith("image/") and path.is_file() and any(s in site for s in spellings):
            if (size := size + path.stat().st_size) > IMAGE_BYTES:
                raise BadInput("The images that the docs show are over 50 MB. Make them smaller.")
            data = base64.b64encode(path.read_bytes()).decode()
            images[path.relative_to(target).as_posix()] = f"data:{kind};base64,{data}"
    return (site + _SHOW % json.dumps(images).replace("<", "\\u003c")).encode()
