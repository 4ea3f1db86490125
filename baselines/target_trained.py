"""The ceiling: `source_only` trained on the labelled target."""

from .source_only import SourceOnly


class TargetTrained(SourceOnly):
    label = "U-Net (target-trained)"
    group = "ceiling"
    target_labels = "required"
    trained_as = "source_only"
