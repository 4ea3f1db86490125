"""The labelled nuclei that prediction would drop as ink or dust, and the images that it doubts.

python -m benchmarks.ink DATA...
"""

import argparse

import numpy as np
from skimage.measure import regionprops_table

from nuseg.data.histology import USUAL_MPP
from nuseg.data.labels.reading import read_labels
from nuseg.data.pixels.images import read_image
from nuseg.data.pixels.slides import Picture
from nuseg.data.sets.opening import open_dataset
from nuseg.inference.review.doubts import doubts_about_focus
from nuseg.inference.tissue_map import TissueMap, squares_near


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    print("| Data set | Images | Called out of focus | Labelled nuclei | Dropped |")
    print("|---|---|---|---|---|")
    for name in parser.parse_args().data:
        rows = []
        for sample in open_dataset(name).samples:
            picture = Picture(read_image(sample.image))
            labels = np.maximum(read_labels(sample.mask, picture.pixels.shape[:2]), 0)
            y, x = regionprops_table(labels, properties=["centroid"]).values()
            wanted = squares_near(None, picture, picture.size, 0)
            tissue = TissueMap(picture, picture.size, USUAL_MPP, wanted)
            dropped = tissue.is_spurious(np.column_stack((x, y)) + 0.5)
            blurred = doubts_about_focus(tissue.samples, USUAL_MPP)
            rows.append((1, len(blurred), len(dropped), dropped.sum()))
        print("| {} | {:,} | {:,} | {:,} | {:,} |".format(name, *np.sum(rows, axis=0)))


if __name__ == "__main__":
    main()
