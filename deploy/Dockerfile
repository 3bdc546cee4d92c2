# One image is the service, a worker, and the runner of pods. From the repository's root:
#   docker build -f deploy/Dockerfile -t scheduler .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which Go takes the version.
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /scheduler ./cmd/scheduler

FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/scheduler scheduler
COPY --from=build /scheduler /usr/local/bin/scheduler
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/scheduler
EXPOSE 8080
# tini reaps what git leaves behind.
ENTRYPOINT ["tini", "--", "scheduler"]
CMD ["serve", "--config=/etc/scheduler/config.yaml", "--data=/var/lib/scheduler/data", "--listen=:8080", "--json"]
