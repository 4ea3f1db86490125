"""Domain generalisation: source training under random changes of stain, focus and scale."""

from nuseg.methods.source_instances import SourceInstances


class JitteredSource(SourceInstances):
    label = "Stain jitter"
    citation = "Tellez et al., Medical Image Analysis, 2019"
    values_to_try = {"stain_strength": [0.1, 0.2], "zoom_strength": [0.0]}

    head_name: str = "binary"
    stain_strength: float = 0.4
    zoom_strength: float = 0.25
    most_blur: float = 1.0
