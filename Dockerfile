# docker build -t agentserve .
# Trixie, because the sandbox needs bubblewrap 0.10 or later.
ARG BASE=python:3.13-slim-trixie

FROM ${BASE} AS build
# Add `local` for the model that runs on the CPU.
ARG EXTRAS=postgres,otel,oidc,embeddings,azure,bedrock,google
COPY . /src
# By path: the package of this name on PyPI is somebody else's.
RUN python -m venv /opt/agentserve \
    && /opt/agentserve/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[${EXTRAS}]"

FROM ${BASE}
# tini reaps what tools leave behind. `backup` and `restore` need PostgreSQL's programs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates git openssh-client postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home agentserve \
    && install --directory --owner agentserve --mode 700 /var/lib/agentserve \
    && install --directory /srv/agents
COPY --from=build /opt/agentserve /opt/agentserve

ENV PATH=/opt/agentserve/bin:$PATH \
    AGENTSERVE_DIR=/srv/agents \
    AGENTSERVE_STATE_ROOT=/var/lib/agentserve \
    AGENTSERVE_HOST=0.0.0.0 \
    AGENTSERVE_PORT=3000
USER 10001
WORKDIR /srv/agents
VOLUME /var/lib/agentserve
EXPOSE 3000

# /readyz, so that a node without its database or its shared volume shows as unhealthy.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-I", "-c", \
    "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['AGENTSERVE_PORT']), timeout=4); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]

ENTRYPOINT ["tini", "--", "agentserve"]
CMD ["serve"]
