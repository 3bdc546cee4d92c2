# This one image serves as the service, as a worker, and as the source of the runner in task pods.
# Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t scheduler .
# Only BuildKit sets BUILDPLATFORM and TARGETARCH. Without them, the image is built for the builder's own architecture.
FROM --platform=${BUILDPLATFORM:-linux} docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# This includes .git, from which Go takes the program's version.
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /scheduler ./cmd/scheduler

FROM docker.io/library/debian:trixie-slim
# The data folder is made here because a new Docker volume takes its owner from the image, and is root's otherwise.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git git-lfs openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/scheduler scheduler \
 && install -d -o scheduler -g scheduler -m 700 /var/lib/scheduler/data
COPY --from=build /scheduler /usr/local/bin/scheduler
# The user is given by number, so that Kubernetes can verify that it is not root.
USER 10001:10001
WORKDIR /var/lib/scheduler
EXPOSE 8080
# tini runs as process 1, and reaps the orphan processes that git leaves behind.
ENTRYPOINT ["tini", "--", "scheduler"]
CMD ["serve", "--config=/etc/scheduler/config.yaml", "--data=/var/lib/scheduler/data", "--listen=:8080", "--json"]
