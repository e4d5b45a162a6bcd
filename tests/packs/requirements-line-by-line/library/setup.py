from setuptools import setup

setup(name="library", version="1")
