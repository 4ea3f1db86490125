"""Generated: fresh stain and a sharp scanner, with deep violet nuclei in bright pink stroma."""

from nuseg.data.sets.demo import GeneratedSet
from nuseg.data.sets.generated_tissue import Lab

DATA_SET = GeneratedSet(
    number=0,
    lab=Lab(
        haematoxylin=(1.05, 1.3, 0.55),
        eosin=(0.1, 0.72, 0.3),
        glass=(246, 244, 247),
        cytoplasm_haematoxylin=0.17,
        nucleus_radius=8.0,
        blur=0.6,
        noise=2.0,
    ),
)
