"""Path tracing with Mitsuba, one light at a time: light adds, so on = ambient + projector."""

from collections.abc import Sequence
from typing import Any

import drjit
import mitsuba as mi
import numpy as np
from jaxtyping import Float

from anerf.geometry.camera import Camera, Intrinsics
from anerf.geometry.surface import Surface
from anerf.runs.process import available_cores
from anerf.synthesis import scenery
from anerf.synthesis.markers import Marker
from anerf.synthesis.parts import Bsdf, Finish, Material, Part
from anerf.synthesis.patterns import Slide
from anerf.synthesis.poses import Station
from anerf.synthesis.recipe import MITSUBA_VARIANTS, Recipe, random_stream
from anerf.synthesis.truth import box_centre
from anerf.synthesis.window import Window, object_window, whole_window

OPENCV_FROM_MITSUBA = np.diag([-1.0, -1.0, 1.0, 1.0])


class Tracer:
    """The scene under the projector that holds `slide`, or under the ambient light if that is None."""

    def __init__(
        self, recipe: Recipe, parts: Sequence[Part], slide: Slide | None, markers: Sequence[Marker] = ()
    ) -> None:
        mi.set_variant(MITSUBA_VARIANTS[recipe.variant])
        mi.set_log_level(mi.LogLevel.Error)  # Its notes would go to standard output, beside our result.
        drjit.set_thread_count(recipe.threads or len(available_cores()))
        self._recipe, self._projects = recipe, slide is not None
        self._points = np.concatenate([part.mesh.points for part in parts])
        self._samples = (None if self._projects else recipe.tracing.ambient_samples) or recipe.tracing.samples
        self._centre = box_centre(self._points)
        points = self._in_scene(self._points)
        random = random_stream(recipe.seed, "textures")
        integrator = {
            "type": "path",
            "max_depth": recipe.tracing.bounces + 2,
            "hide_emitters": True,
            "block_size": 32,  # Otherwise it depends on the thread count, and the noise with it.
        }
        meshes = {
            f"part_{index}": _mesh(
                Surface(self._in_scene(part.mesh.points), part.mesh.faces),
                part.material or recipe.material,
                float(np.abs(points).max()),
                random,
            )
            for index, part in enumerate(parts)
        }
        lights = (
            {"projector": _projector(slide)} if slide else scenery.ambient_lights(recipe.tracing.aim_at_sky)
        )
        papers = (scenery.paper(marker, self._centre, recipe.rig.distance) for marker in markers)
        self._scene = mi.load_dict(
            {
                "type": "scene",
                "integrator": integrator,
                **meshes,
                **(scenery.room(float(points[:, 2].min()), random) if recipe.room else {}),
                **{f"marker_{index}": paper for index, paper in enumerate(papers)},
                **lights,
            }
        )

    def radiance(self, station: Station) -> Float[np.ndarray, "height width"]:
        """The mean over each pixel's square, before the lens's blur."""
        camera = station.camera
        if self._projects:
            parameters = mi.traverse(self._scene.emitters()[0])
            parameters["to_world"] = self._placement(station.world_from_projector)
            parameters.update()
        window = whole_window(camera) if self._recipe.room else object_window(camera, self._points)
        random = random_stream(self._recipe.seed, f"paths {station.name} {self._projects}")
        seed = mi.UInt32(random.integers(2**31))
        traced = mi.render(self._scene, sensor=self._sensor(camera, window), seed=seed)
        image = np.zeros((camera.intrinsics.height, camera.intrinsics.width), np.float32)
        image[window] = np.asarray(traced)[..., 0]
        return image

    def _sensor(self, camera: Camera, window: Window) -> Any:
        (rows, columns), lens = window, camera.intrinsics
        width, height = columns.stop - columns.start, rows.stop - rows.start
        # Mitsuba takes the field's shape from the film, whose pixels it assumes square. So that fx and fy
        # can differ, build the sensor on a huge film of the field's shape, then resize the film alone.
        field = np.array([width / lens.fx, height / lens.fy])
        film_width, film_height = np.rint(field / field.max() * 2**23).astype(int).tolist()
        sensor = mi.load_dict(
            {
                "type": "perspective",
                "to_world": self._placement(camera.world_from_camera),
                "fov": _degrees_across(width, lens),
                "principal_point_offset_x": 0.5 - (lens.cx + 0.5 - columns.start) / width,
                "principal_point_offset_y": 0.5 - (lens.cy + 0.5 - rows.start) / height,
                "sampler": {"type": "multijitter", "sample_count": self._samples},
                "film": {
                    "type": "hdrfilm",
                    "width": film_width,
                    "height": film_height,
                    "pixel_format": "luminance",
                    "rfilter": {"type": "box"},
                },
            }
        )
        film = mi.traverse(sensor.film())
        film["size"] = film["crop_size"] = [width, height]
        film.update()
        return sensor

    def _placement(self, world_from_device: Float[np.ndarray, "4 4"]) -> Any:
        pose = world_from_device @ OPENCV_FROM_MITSUBA
        pose[:3, 3] = self._in_scene(pose[:3, 3])
        return mi.ScalarTransform4f(pose.tolist())

    def _in_scene(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self._centre) / self._recipe.rig.distance


def _mesh(
    surface: Surface, material: Material | Finish | Bsdf, half_extent: float, random: np.random.Generator
) -> Any:
    """Without vertex normals: shading shows the very triangles that are scored."""
    assert surface.faces is not None
    if isinstance(material, Material):
        bsdf, painted, uv = scenery.bsdf(material, half_extent, random), None, None
    else:
        (bsdf, painted), uv = scenery.dressed(material), material.uv
    mesh = mi.Mesh("object", len(surface.points), len(surface.faces), has_vertex_texcoords=uv is not None)
    mesh.set_bsdf(mi.load_dict(bsdf) if isinstance(bsdf, dict) else bsdf)
    if painted is not None:
        mesh.add_attribute("vertex_color", painted.shape[1], painted.ravel().tolist())
    parameters = mi.traverse(mesh)
    if uv is not None:
        parameters["vertex_texcoords"] = uv.astype(np.float32).ravel()
    parameters["vertex_positions"] = surface.points.astype(np.float32).ravel()
    parameters["faces"] = surface.faces.astype(np.uint32).ravel()
    parameters.update()
    return mesh


def _projector(slide: Slide) -> scenery.Plugin:
    """White that faces it at the rig's distance has the slide's value as its radiance."""
    light = mi.Bitmap((slide.image / 255).astype(np.float32))
    return {
        "type": "projector",
        "fov": _degrees_across(slide.intrinsics.width, slide.intrinsics),
        "irradiance": {"type": "bitmap", "bitmap": light, "raw": True, "wrap_mode": "clamp"},
    }


def _degrees_across(width: int, lens: Intrinsics) -> float:
    return float(np.degrees(2 * np.arctan(width / 2 / lens.fx)))
