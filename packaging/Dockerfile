# A build image that carries the evidence for all its packages, so that it can still be proved, offline, after
# the mirror has dropped their versions. Build it from the top of the checkout:
#
#     docker build -f packaging/Dockerfile .

FROM rust:1.95-bookworm AS distproof
COPY . /source
RUN cargo install --locked --path /source --root /usr/local

FROM debian:bookworm
COPY --from=distproof /usr/local/bin/distproof /usr/local/bin/
ENV DISTPROOF_HOME=/var/lib/distproof

# The upgrade replaces any package of the base image that the mirror has already dropped. The hook keeps the evidence
# for whatever this or a later layer installs, and `store sync` fetches it for the rest.
RUN distproof hook install \
    && apt-get update \
    && apt-get -y upgrade \
    && apt-get -y install --no-install-recommends build-essential \
    && distproof store sync --strict \
    && rm -rf /var/lib/apt/lists/*
