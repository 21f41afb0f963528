FROM python:3.14-slim

# KubeRay's health probes may call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

# A RayJob is submitted through Ray's dashboard, which is in the `default` extra.
COPY pyproject.toml constraints.txt README.md /src/
COPY judgelib /src/judgelib
RUN pip install --no-cache-dir -c /src/constraints.txt /src 'ray[default]'

# With this file and these variables, a Ray head neither probes cloud metadata nor reports usage.
RUN useradd --uid 10001 --create-home judgelib \
    && echo 'provider: {type: local}' >/home/judgelib/ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere PYTHONUNBUFFERED=1

WORKDIR /app
COPY jobs jobs
USER 10001
CMD ["judgelib", "--help"]
