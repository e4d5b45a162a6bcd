from setuptools import Extension, setup

setup(name="speedups", version="1", ext_modules=[Extension("speedups", ["speedups.c"])])
