"""From files or a recording to posed images."""
