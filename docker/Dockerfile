FROM python:3.11.14-slim-bookworm@sha256:65a93d69fa75478d554f4ad27c85c1e69fa184956261b4301ebaf6dbb0a3543d

# git reads the baselines of another commit.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 ticketproof

# torch's wheels carry CUDA, so the host needs only its driver.
COPY docker/requirements.txt /opt/requirements.txt
RUN pip install --no-cache-dir --no-deps --only-binary :all: -r /opt/requirements.txt

# Editable, so that a checkout mounted over /app is the code that runs.
WORKDIR /app
COPY --chmod=755 . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation --editable . && pip check

# Any UID works: it may have no name and no home, and can write only to /tmp.
ENV HOME=/tmp \
    USER=ticketproof \
    HYPOTHESIS_STORAGE_DIRECTORY=/tmp/hypothesis \
    PYTEST_ADDOPTS="-o cache_dir=/tmp/pytest" \
    PYTHONDONTWRITEBYTECODE=1 \
    TICKETPROOF_MODELS=/app/models
USER 1000
CMD ["ticketproof", "--help"]
