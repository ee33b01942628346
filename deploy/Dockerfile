# From the repository's root: docker build -f deploy/Dockerfile -t stationwatch:0.2.0 .
FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
# The presets in monitor/ are links into configs/.
COPY configs configs
COPY monitor monitor
COPY simulators simulators
RUN python -m venv /opt/stationwatch \
    && /opt/stationwatch/bin/pip install --no-cache-dir -c constraints.txt '.[cluster]'

FROM python:3.12-slim
RUN groupadd --gid 10001 stationwatch \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/stationwatch stationwatch
COPY --from=build /opt/stationwatch /opt/stationwatch
ENV PATH=/opt/stationwatch/bin:$PATH STATIONWATCH_CONFIG=/etc/stationwatch/config.yaml
USER 10001:10001
# The default `state_dir` is relative, and so lands in the volume.
WORKDIR /var/lib/stationwatch
VOLUME /var/lib/stationwatch
EXPOSE 9464
ENTRYPOINT ["stationwatch"]
CMD ["run"]
