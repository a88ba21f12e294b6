# docker build --target ebbway --tag ebbway:0.1.0 .
# docker build --target ebbway-operator --tag ebbway-operator:0.1.0 .
#
# It builds for the platform that it runs on, so `--platform linux/amd64,linux/arm64` gives both.
FROM node:26-bookworm-slim AS console
WORKDIR /source
COPY workers/console .
RUN npm ci --omit=dev --ignore-scripts && node build.mjs /console

FROM rust:1.100-bookworm AS build
COPY --from=console /console /console
ENV EBBWAY_CONSOLE=/console
ARG TARGETARCH
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=ebbway-$TARGETARCH,target=/source/target \
    cargo build --locked --release --package ebbway --package ebbway-operator \
    && scripts/rootfs target/release/ebbway /images/ebbway \
    && scripts/rootfs target/release/ebbway-operator /images/ebbway-operator

FROM scratch AS ebbway-operator
COPY --from=build /images/ebbway-operator /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/ebbway-operator"]

FROM scratch AS ebbway
COPY --from=build /images/ebbway /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/ebbway"]
