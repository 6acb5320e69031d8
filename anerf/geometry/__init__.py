"""Cameras, bounds, rays, clouds and meshes."""
