ARG PYTHON_IMAGE=python:3.13-slim

FROM ${PYTHON_IMAGE} AS base
RUN useradd --uid 10001 --create-home ordfit \
 && install --directory --owner ordfit --group ordfit /var/cache/ordfit
ENV PATH=/opt/ordfit/bin:$PATH \
    ORDFIT_CACHE_DIR=/var/cache/ordfit \
    PYTHONUNBUFFERED=1

FROM base AS build
COPY requirements/runtime.txt /source/
RUN python -m venv /opt/ordfit \
 && pip install --no-cache-dir --no-deps --require-hashes --requirement /source/runtime.txt
COPY pyproject.toml README.md /source/
COPY ordfit /source/ordfit
RUN pip install --no-cache-dir --no-deps /source && pip check
USER ordfit
# Portable, so that no container compiles the Stan program again, whatever its processor.
RUN ordfit install --no-servers --portable && rm -r "$ORDFIT_CACHE_DIR/index"

FROM base
COPY --from=build /opt/ordfit /opt/ordfit
COPY --from=build --chown=ordfit:ordfit /var/cache/ordfit /var/cache/ordfit
USER 10001
WORKDIR /home/ordfit
EXPOSE 8000
ENTRYPOINT ["ordfit"]
CMD ["api", "--host", "0.0.0.0"]
