# From the repository's root: docker build -f deploy/Dockerfile -t mpitrace .
FROM debian:12-slim AS build
COPY . /source
RUN /source/deploy/install.sh

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libdw1 python3-bpfcc \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/mpitrace /opt/mpitrace
ENV PATH=/opt/mpitrace/bin:$PATH \
    MPITRACE_LISTEN=:10971
EXPOSE 10971
ENTRYPOINT ["mpitrace"]
CMD ["agent"]
