"""Generated: heavy eosin over bluer nuclei, a cool lamp and a noisy camera."""

from nuseg.data.sets.demo import GeneratedSet
from nuseg.data.sets.generated_tissue import Lab

DATA_SET = GeneratedSet(
    number=2,
    lab=Lab(
        haematoxylin=(1.0, 0.92, 0.34),
        eosin=(0.3, 1.3, 0.58),
        glass=(232, 238, 246),
        cytoplasm_haematoxylin=0.12,
        nucleus_radius=8.8,
        blur=0.8,
        noise=5.0,
    ),
)
