"""The dbt docs site, served from the bucket to those who may read its DAG's logs."""

from itertools import chain
from urllib.parse import unquote

import boto3
from fastapi import Request
from fastapi.responses import HTMLResponse, Response, StreamingResponse

from weirline.airflow import internals, sites
from weirline.dbt.docs_site import KEY, WRITTEN_BY
from weirline.deployment import Deployment

STARTERS_DAG = "dbt-docs"
HEADERS = {
    # The page runs scripts and shows whatever the project's descriptions hold. The sandbox keeps
    # it from the viewer's Airflow session, and it may fetch nothing, dbt's tracker included.
    "Content-Security-Policy": (
        "sandbox allow-scripts allow-forms allow-downloads; form-action 'none'; "
        "default-src 'unsafe-inline' 'unsafe-eval' data: blob:"
    ),
    "Cache-Control": "private, no-cache",
}
MISSING = """<!doctype html>
<meta charset="utf-8"><meta name="color-scheme" content="light"><title>dbt docs</title>
<body style="font: 16px/1.5 system-ui; max-width: 36em; margin: 4em auto; background: white">
<h1>No dbt docs yet</h1>
<p>The DAG <b>dbt-docs</b> writes them once a day. To have them now, trigger it from the list of
DAGs or run <code>weirline run dbt-docs</code>, then load this page again.</p>
<p>If there is no such DAG, any <code>DbtDocsGenerateOperator</code> task does the same.</p>
"""
# Airflow's frame allows no download. So the site hands its PNG to the window around it, where a
# page of ours, shown in that frame for a moment before the site, has left a listener.
HAND_OVER = b"""<script>if (top !== self) {
  const click = HTMLAnchorElement.prototype.click;
  HTMLAnchorElement.prototype.click = function () {
    this.download ? top.postMessage({dbtGraph: this.href}, "*") : click.call(this);
  };
}</script>"""
FRAMED = """<!doctype html><script>
if (top !== self && !top.document.getElementById("dbt-docs-save")) {
  const script = top.document.createElement("script");
  script.id = "dbt-docs-save";
  script.src = new URL("save.js", location);
  top.document.head.append(script);
}
location.replace("./");
</script>"""
SAVE = """addEventListener("message", ({source, data}) => {
  const site = document.querySelector("iframe[title='dbt docs']"), href = data?.dbtGraph;
  if (site && source === site.contentWindow && typeof href === "string"
      && href.startsWith("data:image/png;base64,")) {
    Object.assign(document.createElement("a"), {href, download: "dbt-dag.png"}).click();
  }
});"""

app = sites.site()


@app.get("/")
def site(request: Request, user: sites.User) -> Response:
    s3 = boto3.Session().client("s3")  # requests come on several threads
    try:
        page = s3.get_object(Bucket=Deployment.current().bucket, Key=KEY)
    except s3.exceptions.NoSuchKey:
        return HTMLResponse(MISSING, status_code=404, headers=HEADERS)
    # The site has the SQL of every model, as that DAG's logs and history do.
    dag_id = unquote(page["Metadata"].get(WRITTEN_BY, STARTERS_DAG))
    internals.check_may_read_logs(dag_id, request, user)
    headers = {**HEADERS, "ETag": page["ETag"]}
    if request.headers.get("If-None-Match") == page["ETag"]:
        page["Body"].close()
        return Response(status_code=304, headers=headers)
    chunks = chain(page["Body"].iter_chunks(1 << 20), [HAND_OVER])
    return StreamingResponse(chunks, media_type="text/html", headers=headers)


@app.get("/framed")
def framed() -> Response:
    return HTMLResponse(FRAMED)


@app.get("/save.js")
def save() -> Response:
    return Response(SAVE, media_type="text/javascript")
