FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /out/spidergate .

FROM alpine:3
RUN adduser -D -H -u 10001 spidergate && install -d -o spidergate -g spidergate -m 700 /data
COPY --from=build /out/spidergate /usr/local/bin/spidergate
USER 10001:10001
# A config.json mounted here is read.
WORKDIR /etc/spidergate
# Variables rather than flags, so that `docker exec ... spidergate explain` finds the same server.
ENV SPIDERGATE_DATA_DIR=/data SPIDERGATE_LISTEN=0.0.0.0:8080 SPIDERGATE_ADMIN_LISTEN=0.0.0.0:8081
VOLUME /data
EXPOSE 8080 8081
HEALTHCHECK CMD ["wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:8081/healthz"]
# It will not start as an open proxy: give it --client-network, or a config with crawl passwords.
ENTRYPOINT ["spidergate"]
