# docker build -f docker/cuda.Dockerfile -t gpucx:cuda .
# The cuda13 extra brings NVRTC and cuBLAS; the NVIDIA container runtime brings the driver.
FROM python:3.12-slim-bookworm

COPY . /src
# Numba reads a cache only from a folder that it can also write to.
RUN /src/docker/install.sh /opt/gpucx "/src[report,dask,cuda13]" \
    && useradd --create-home --uid 1000 gpucx \
    && install -d -o gpucx /data \
    && find /opt/gpucx -path '*/site-packages/gpucx/*' -name __pycache__ -exec chmod a+rwx {} +

ENV PATH=/opt/gpucx/bin:$PATH
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data
ENTRYPOINT ["gpucx"]
CMD ["--help"]
