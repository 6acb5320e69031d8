"""Which of Mitsuba's variants traces a recipe. They draw different noise."""

from dataclasses import replace

from anerf.errors import require
from anerf.synthesis.recipe import Recipe

MITSUBA_VARIANTS = {"scalar": "scalar_rgb", "llvm": "llvm_ad_mono"}
_OLDEST_LLVM = 19  # With 14 and 15, path tracing aborts the process.


def with_variant_chosen(recipe: Recipe) -> Recipe:
    if recipe.variant == "scalar":
        return recipe
    import drjit

    works = drjit.has_backend(drjit.JitBackend.LLVM) and drjit.detail.llvm_version()[0] >= _OLDEST_LLVM
    require(
        works or recipe.variant == "auto",
        f"variant=llvm needs LLVM {_OLDEST_LLVM} or later: install it (libllvm19), or use variant=scalar",
    )
    return replace(recipe, variant="llvm" if works else "scalar")
