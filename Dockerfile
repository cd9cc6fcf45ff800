FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /console ./cmd/console && mkdir /data

# It holds no PostgreSQL, so set CONSOLE_DATABASE_URL, and CONSOLE_PUBLIC_URL too.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /console /console
COPY --from=build --chown=65532:65532 /data /data
COPY --from=build --chown=65532:65532 /data /tmp
USER 65532:65532
ENV CONSOLE_LISTEN=0.0.0.0:8080 CONSOLE_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/console"]
CMD ["serve"]
