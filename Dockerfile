# One image for the scheduler, the workers and the client, so that their versions always match.
# The base needs python3 (3.11 or later) with its venv module.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

ENV PATH=/opt/sure-dist/bin:$PATH \
    XDG_CACHE_HOME=/cache \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1

# /cache holds compiled kernels, and is open to whichever user runs the image.
COPY . /usr/src/sure-dist
RUN python3 -m venv /opt/sure-dist \
    && pip install --no-cache-dir "/usr/src/sure-dist[s3,dashboard]" \
    && useradd --uid 1000 --user-group --home-dir /study --no-create-home sure-dist \
    && install -d -o sure-dist -g sure-dist /study /study/results \
    && install -d -m 1777 /cache

# dask-kubernetes and dask-cloudprovider start commands that Dask itself no longer installs.
RUN for role in scheduler worker; do \
        printf '#!/bin/sh\nexec dask %s "$@"\n' $role | install /dev/stdin /opt/sure-dist/bin/dask-$role; \
    done

USER 1000:1000
WORKDIR /study
CMD ["sure-dist", "--help"]
