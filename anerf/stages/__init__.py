"""The steps of the pipeline, each joining a few rooms."""
