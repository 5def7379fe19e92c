# keval with the CUDA toolkit. docs/install.md has the commands that build and run it.
# The toolkit's major version has to be that of the torch that pip installs.
ARG BASE=nvidia/cuda:13.0.1-devel-ubuntu24.04
FROM ${BASE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /tmp/keval/
COPY kevalcli /tmp/keval/kevalcli
RUN python3 -m venv /opt/keval \
    && /opt/keval/bin/pip install --no-cache-dir /tmp/keval \
    && rm -rf /tmp/keval \
    && mkdir -m 1777 /cache

COPY --chmod=755 container/entrypoint.sh /usr/local/bin/keval-entrypoint
ENV PATH=/opt/keval/bin:$PATH KEVAL_CACHE_DIR=/cache HOME=/cache/home USER=keval
WORKDIR /work
ENTRYPOINT ["keval-entrypoint", "keval"]
