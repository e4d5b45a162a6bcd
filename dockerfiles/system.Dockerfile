# A lane with Debian packages added or taken away.
ARG PARENT
FROM $PARENT
ARG ADD REMOVE
USER root
RUN set -e; \
    if [ -n "$REMOVE" ]; then apt-get purge -y $REMOVE; fi; \
    if [ -n "$ADD" ]; then bash /opt/comfy-test/step.sh apt-install $ADD; fi
USER 1000:1000
