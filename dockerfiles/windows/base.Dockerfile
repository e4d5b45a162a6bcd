# escape=`
# A Windows container with the runner's Python, uv and git, in the folders that the Linux images have.
# Server Core, on which Python's own image stands, has no GPU support and lacks what a browser needs.
ARG PARENT
ARG PYTHON_IMAGE
FROM $PYTHON_IMAGE AS python
FROM $PARENT
ARG CHANNEL
ARG PIP_INDEX_URL
USER ContainerAdministrator
ENV PIP_DISABLE_PIP_VERSION_CHECK=1
LABEL comfy-test.managed=true
COPY --from=python C:\Python C:\opt\python
COPY . C:\opt\comfy-test\
RUN C:\opt\python\python.exe -X utf8 -u C:\opt\comfy-test\make_base.py
RUN C:\opt\comfy-test\windows-step.cmd install_system
RUN setx /M PATH "%PATH%;C:\opt\comfy-test;C:\opt\git\Library\bin;C:\opt\chromium"
CMD ["C:\\opt\\comfy-test\\venv\\Scripts\\python.exe", "-I", "C:\\opt\\comfy-test\\bootstrap.py", "wait"]
