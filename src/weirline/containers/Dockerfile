# dbt, for `runner=`. `weirline image` writes this file's build folder.
# The image holds no project, no credentials and none of weirline but its entry point.
FROM python:3.12-slim-bookworm

# `dbt debug` and `dbt deps` call git.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git \
 && rm -rf /var/lib/apt/lists/* \
 && pip install --no-cache-dir uv==0.14.0 \
 && useradd --uid 10001 --create-home dbt
ENV UV_NO_CACHE=1

COPY requirements.txt /opt/weirline/requirements.txt
COPY excludes.txt /opt/weirline/excludes.txt
RUN uv venv --python python3 /opt/weirline/venv \
 && uv pip install --python /opt/weirline/venv --compile-bytecode \
    --excludes /opt/weirline/excludes.txt -r /opt/weirline/requirements.txt
COPY entry.py /opt/weirline/entry.py

# A number, so that Kubernetes can check runAsNonRoot.
USER 10001
WORKDIR /home/dbt
ENTRYPOINT ["/opt/weirline/venv/bin/python", "-P", "/opt/weirline/entry.py"]
