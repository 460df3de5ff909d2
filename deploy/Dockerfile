# From the repository's root: docker build --file deploy/Dockerfile --target server (or worker) .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /built

FROM debian:bookworm-slim AS server
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 7433 --create-home drover \
    && install -d -o drover -m 700 /var/lib/drover
COPY --from=build /built/bin/drover /built/bin/drover-server /usr/local/bin/
USER 7433
ENV DROVER_DATA=/var/lib/drover DROVER_LISTEN=0.0.0.0:7433
EXPOSE 7433
ENTRYPOINT ["drover-server"]

# Add your projects' toolchains in an image of your own that begins with this one.
FROM node:22-bookworm-slim AS worker
ARG CLAUDE_VERSION=2.1.358
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git git-lfs openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && npm install --global "@anthropic-ai/claude-code@${CLAUDE_VERSION}" \
    && npm cache clean --force \
    && useradd --uid 7433 --create-home drover \
    && install -d -o drover -m 700 /var/lib/drover-worker
COPY --from=build /built/bin/drover-worker /usr/local/bin/
USER 7433
ENV DROVER_DATA=/var/lib/drover-worker
VOLUME /var/lib/drover-worker
# Tini reaps orphans, and passes SIGTERM to the worker alone.
ENTRYPOINT ["tini", "--", "drover-worker"]
