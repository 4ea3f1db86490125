"""Generated: tired haematoxylin that also tints the cytoplasm, a warm lamp, softer focus."""

from nuseg.data.sets.demo import GeneratedSet
from nuseg.data.sets.generated_tissue import Lab

DATA_SET = GeneratedSet(
    number=1,
    lab=Lab(
        haematoxylin=(0.4, 0.5, 0.29),
        eosin=(0.1, 0.4, 0.26),
        glass=(240, 234, 230),
        cytoplasm_haematoxylin=0.23,
        nucleus_radius=9.8,
        blur=1.1,
        noise=3.0,
    ),
)
