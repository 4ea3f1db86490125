"""Facts of H&E slides that several stages rely on."""

# Microns per pixel of a 40x scan: the benchmark's scale, and that of whatever states none.
USUAL_MPP = 0.25
# In a map of numbered nuclei, a pixel that nobody labelled: it is neither learnt nor scored.
UNLABELLED = -1
# Haematoxylin, eosin and a third stain, as rows of optical density (Ruifrok and Johnston, 2001).
STAINS = ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78))
# Below this mean optical density a pixel is glass, which says nothing of the stain.
GLASS_DENSITY = 0.08
