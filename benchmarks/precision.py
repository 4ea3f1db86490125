"""What bfloat16 does to a trained model's IoU, on the validation patients of the public sets.

python -m benchmarks.precision MODEL
"""

import os
import sys
from statistics import fmean

import nuseg
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.sets.opening import open_dataset
from nuseg.data.sets.splits import split
from nuseg.networks.precision import has_bfloat16
from nuseg.scoring.metrics import iou


def main(folder: str) -> None:
    model = nuseg.load_model(folder)
    if not has_bfloat16(model.standardise.mean.device.type):
        print("This machine has no bfloat16, so nuseg uses float32 on it.")
        return
    print("| Validation images | IoU, float32 | IoU, bfloat16 |\n|---|---|---|")
    for name in "monuseg", "tnbc":
        dataset = open_dataset(name)
        wanted = split(dataset, 0).validation
        pairs = [
            (image := read_image(sample.image), read_labels(sample.mask, image.shape))
            for sample in dataset.samples
            if sample.mask and sample.name in wanted
        ]
        means = []
        for precision in "float32", "":
            os.environ["NUSEG_PRECISION"] = precision
            scores = (iou(model.maps(image[None])[0, 0] > 0, truth > 0) for image, truth in pairs)
            means.append(100 * fmean(scores))
        print(f"| {name} | {means[0]:.2f} | {means[1]:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1])
