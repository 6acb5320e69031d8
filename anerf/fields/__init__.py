"""Learned functions of position: signed distance, density and ambient radiance."""
