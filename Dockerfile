# CPU:  docker build -t oodflow .
# CUDA: docker build -t oodflow:cuda --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu130 .
FROM python:3.12-slim

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" "torch>=2.9" "torchvision>=0.24"

WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY models models
COPY worker worker
COPY service service
COPY cli cli
COPY client client
# With every extra. The versions are bounded in pyproject.toml.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[all]" \
    && useradd --uid 10001 --create-home oodflow \
    && install --directory --owner oodflow /data

USER 10001
WORKDIR /data
ENV OODFLOW_STORE=/data/store HF_HOME=/data/huggingface OODFLOW_HOST=0.0.0.0
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/healthz' % os.getenv('OODFLOW_PORT', 8000), timeout=5)"]
ENTRYPOINT ["oodflow"]
CMD ["serve"]
