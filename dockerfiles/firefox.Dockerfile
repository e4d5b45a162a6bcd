# Debian's Firefox, for the scenario packs that ask for it.
ARG PARENT
FROM $PARENT
USER 0
RUN bash /opt/comfy-test/step.sh apt-install firefox-esr
USER 1000:1000
