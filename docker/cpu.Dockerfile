# docker build -f docker/cpu.Dockerfile -t gpucx .
FROM python:3.12-slim-bookworm

COPY . /src
# Numba reads a cache only from a folder that it can also write to.
RUN /src/docker/install.sh /opt/gpucx "/src[report,dask]" \
    && useradd --create-home --uid 1000 gpucx \
    && install -d -o gpucx /data \
    && find /opt/gpucx -path '*/site-packages/gpucx/*' -name __pycache__ -exec chmod a+rwx {} +

ENV PATH=/opt/gpucx/bin:$PATH
USER 1000
WORKDIR /data
ENTRYPOINT ["gpucx"]
CMD ["--help"]
