# docs/installing.md says how to run the image.

# The very release that has a profile in .cargo.
FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/stillwell

FROM debian:bookworm-slim
# The roots verify servers for which no `ca_file` is set.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin stillwell \
    && install --directory --owner stillwell --group stillwell /run/stillwell
COPY --from=build /source/target/release/stillwell /usr/bin/stillwell

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The admin socket is all that Stillwell writes, so the rest may be read-only.
VOLUME /run/stillwell
# Stillwell is process 1: it reaps its children, and drains at SIGTERM.
ENTRYPOINT ["stillwell"]
CMD ["run", "/etc/stillwell/stillwell.toml"]
