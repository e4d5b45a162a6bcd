"""The launchers, which get a lane its images and an executor on Docker, on Kubernetes or on this machine."""
