# Build from the repository's root: docker build -f deploy/Dockerfile -t silt .
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/silt/silt/internal/status.release=$VERSION" \
      -o /out/usr/local/bin/silt ./cmd/silt \
 && mkdir /empty

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/ /
COPY --from=build --chown=65532:65532 /empty /var/cache/silt
COPY --from=build --chown=65532:65532 /empty /var/lib/silt
USER 65532:65532
WORKDIR /var/lib/silt
ENV SILT_CONFIG=/etc/silt/silt.yaml SILT_CACHE_DIR=/var/cache/silt
ENTRYPOINT ["/usr/local/bin/silt"]
CMD ["run"]
