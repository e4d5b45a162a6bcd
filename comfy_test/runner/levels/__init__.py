"""The levels. To add one, add a row to `LEVELS` in model/levels.py, and a module of the same name here.

A level is `NAME.py`, or a folder with `NAME/level.py`. It has a function `run(context: LevelContext)`, gives its
`Evidence` to `context.session.report`, and raises `Skipped` if it has nothing to check. It may return a few words that
sum up what it checked.
"""
