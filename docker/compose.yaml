# docker compose -f docker/compose.yaml run --rm bench
services:
  bench:
    build:
      context: ..
      dockerfile: docker/cuda.Dockerfile
    image: gpucx:cuda
    command: [bench, --backend, cuda]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
