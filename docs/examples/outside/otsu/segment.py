"""Nuclei are where haematoxylin is above Otsu's threshold. Usage: segment.py TASK MASKS"""

import sys
from pathlib import Path

import numpy as np
from skimage import color, filters, io

task, masks = map(Path, sys.argv[1:])
masks.mkdir(parents=True)
for file in sorted((task / "test" / "images").iterdir()):
    haematoxylin = filters.gaussian(color.rgb2hed(io.imread(file))[..., 0], sigma=2)
    nuclei = haematoxylin > filters.threshold_otsu(haematoxylin)
    io.imsave(masks / f"{file.stem}.png", nuclei.astype(np.uint8) * 255, check_contrast=False)
