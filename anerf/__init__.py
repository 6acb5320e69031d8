"""ActiveNeRF: accurate surfaces from posed images taken with a projector off and on."""
