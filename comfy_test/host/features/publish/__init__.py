"""The site of published results, and the gh-pages branch that holds it."""
