"""Domain generalisation: source training under random changes of stain, focus and scale."""

from nuseg.methods.source_instances import SourceInstances


class JitteredSource(SourceInstances):
    label = "Stain jitter"
    citation = "Tellez et al., Medical Image Analysis, 2019"

    head_name: str = "binary"
    stain_strength: float = 0.4
