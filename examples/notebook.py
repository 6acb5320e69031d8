# %% [markdown]
# # A run, from Python
# Open this in VS Code or with jupytext, or run it: `python examples/notebook.py [KEY=VALUE ...]`.
# Without keys it renders the demo scene, and trains on that.

# %%
import sys

import matplotlib.pyplot as plt
import torch
import trimesh

import anerf
from anerf.evaluation import score

keys = [word for word in sys.argv[1:] if "=" in word and not word.startswith("-")]
run = anerf.reconstruct(None, "runs/notebook", *keys)  # Or a folder, a recording, or an anerf.Capture.
print(run.metrics["verdict"], run.metrics["expected_error_mm"], "mm expected")

# %% Open it again, at any time. Render a pose that no camera had.
run = anerf.load_run("runs/notebook")
pose = next(iter(run.poses.values()))
pose[:3, 3] += 0.01 * pose[:3, 0]
images = run.render(pose)
page, panels = plt.subplots(1, 3, figsize=(12, 3))
for panel, image in zip(panels, (run.pattern, images.on, (images.normal + 1) / 2), strict=True):
    panel.imshow(image, cmap="gray")
page.savefig("runs/notebook.png")

# %% The signed distance has gradients: push points out by 2 mm, and let Newton's method bring them back.
points = torch.tensor(run.mesh.points[::50] + 0.002 * run.mesh.normals[::50], requires_grad=True)
distances = run.distance(points)
(normals,) = torch.autograd.grad(distances.sum(), points)
settled = points - (distances / normals.square().sum(1))[:, None] * normals
before, after = (1000 * each.detach().abs().median().item() for each in (distances, run.distance(settled)))
print(f"{before:.2f} mm from the surface, and then {after:.2f}")

# %% The evaluator takes trimesh's and Open3D's objects. How much does the convex hull miss?
hull = trimesh.Trimesh(run.mesh.points, run.mesh.faces).convex_hull
print(score(hull, run.mesh).metrics["surface_mm"], "mm")

# %% Train on, into a new folder.
longer = anerf.reconstruct(None, "runs/notebook-longer", "train.start_from=runs/notebook", *keys)
print(run.metrics["train_psnr_on"], "dB, and then", longer.metrics["train_psnr_on"])
