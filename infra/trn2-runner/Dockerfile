# trnlab with Neuron SDK 2.33.1. Build it from the repository's root, for x86-64:
#   docker build --file infra/trn2-runner/Dockerfile --tag trnlab .
FROM ubuntu:26.04

ARG DEBIAN_FRONTEND=noninteractive
ARG PIP_NO_CACHE_DIR=1
ENV PATH=/opt/trnlab/venv/bin:/opt/aws/neuron/bin:$PATH TRNLAB_CACHE_DIR=/opt/trnlab/cache LANG=C.UTF-8

# The driver belongs to the host.
COPY src/trnlab/backends/neuron/requirements/system.txt /tmp/
ADD --chmod=644 https://apt.repos.neuron.amazonaws.com/GPG-PUB-KEY-AMAZON-AWS-NEURON.PUB /etc/apt/keyrings/neuron.asc
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git libarchive13t64 libpython3.14 python3-venv \
    && echo "deb [signed-by=/etc/apt/keyrings/neuron.asc] https://apt.repos.neuron.amazonaws.com resolute main" \
        >/etc/apt/sources.list.d/neuron.list \
    && apt-get update \
    && sed -n '/dkms/d; /^aws-/s/$/*/p' /tmp/system.txt >/tmp/wanted.txt \
    && xargs --arg-file /tmp/wanted.txt apt-get install --yes --no-install-recommends \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /opt/trnlab/source/
COPY src /opt/trnlab/source/src
RUN python3 -m venv /opt/trnlab/venv \
    && pip install --extra-index-url https://download.pytorch.org/whl/cpu \
        --constraint /opt/trnlab/source/constraints.txt "/opt/trnlab/source[encoder]" \
    && python -m trnlab.backends.neuron.install \
    && chmod 1777 /opt/trnlab/cache

ENV HOME=/tmp
USER ubuntu
WORKDIR /project
ENTRYPOINT ["trnlab"]
CMD ["device"]
