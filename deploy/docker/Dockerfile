# For amd64 and arm64. From the top of the checkout:
#   docker build -f deploy/docker/Dockerfile -t iobt-edge .

# Any glibc image with Python 3.11 or newer, its venv module, and useradd.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}

COPY pyproject.toml README.md scripts/constraints.txt /tmp/source/
COPY iobt_edge /tmp/source/iobt_edge
RUN python3 -m venv /opt/iobt-edge \
    && /opt/iobt-edge/bin/pip install --quiet --disable-pip-version-check --no-cache-dir \
        --constraint /tmp/source/constraints.txt '/tmp/source[sparkplug]' \
    && rm -r /tmp/source \
    && useradd --uid 9883 --user-group --no-create-home --home-dir /var/lib/iobt-edge iobt-edge \
    && install -d -m 700 -o iobt-edge -g iobt-edge /var/lib/iobt-edge /var/cache/iobt-edge

# Compile the kernels into the package, for the architecture's baseline. On a processor that is
# below it, the first start compiles its own into the cache.
RUN cpu=$(/opt/iobt-edge/bin/python -c 'from iobt_edge.kernels.baseline import BASELINE; print(BASELINE.name)') \
    && NUMBA_CPU_NAME=$cpu NUMBA_CPU_FEATURES= /opt/iobt-edge/bin/python -m iobt_edge.cli.compiling

ENV PATH=/opt/iobt-edge/bin:/usr/local/bin:/usr/bin:/bin \
    STATE_DIRECTORY=/var/lib/iobt-edge \
    NUMBA_CACHE_DIR=/var/cache/iobt-edge
USER 9883:9883
VOLUME /var/lib/iobt-edge

HEALTHCHECK --start-period=30m --interval=30s --timeout=10s CMD ["python3", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9883); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

ENTRYPOINT ["iobt-edge"]
CMD ["run"]
