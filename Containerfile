# drover's image, for podman or Docker. `release/build` makes the like of it with neither.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package drover

FROM debian:bookworm-slim
# More Debian packages, such as libvirt-clients.
ARG PACKAGES=
# ssh refuses to run as a user that has no name.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client $PACKAGES \
 && rm -rf /var/lib/apt/lists/* \
 && echo drover:x:65532:65532::/var/cache/drover:/usr/sbin/nologin >>/etc/passwd \
 && echo drover:x:65532: >>/etc/group \
 && install -d -o 65532 -g 65532 /var/cache/drover
COPY --from=build /source/target/release/drover /usr/local/bin/
COPY LICENSE /usr/local/share/doc/drover/
USER 65532:65532
ENTRYPOINT ["drover"]
