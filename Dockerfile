FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl
COPY . /src
RUN archive=$(/src/run package) && mkdir /minke && tar -xzf "$archive" -C /minke --strip-components=1

FROM debian:bookworm-slim
COPY --from=build /minke /usr/local
RUN useradd --create-home --uid 1000 minke && install -d -o minke /cache
USER 1000
ENV HF_HOME=/cache
VOLUME /cache
EXPOSE 30000
ENTRYPOINT ["minke"]
CMD ["--help"]
