# What the workflow runs. docs/configuration.md describes every key.

recipe: fast    # demo, fast or paper
methods: null   # a list narrows the run; null is every method found
repeats: null   # null is the recipe's own number
steps: null     # likewise
split: patient  # or random: the paper's 80/10/10 by image
results: results

# tnbc, monuseg and nuinsseg are built in. Name a folder here to use it in a recipe's pairs.
datasets:
  kirc: null    # once set, KIRC and TNBC join fast and paper in both directions

# Changes to a method's published settings, such as {fda: {beta: 0.05}}.
settings: {}

labelled_pcts: [10, 25, 50, 75]

# The target `tune` gives every method this many trials. Those that need target labels get this share.
tuning: {trials: 5, labelled_pct: 25}

# What one training asks for; runtime is in minutes. A retry asks for more memory and time.
# gpu is the request to a cluster: a local job takes a GPU whenever the machine has one.
resources:
  demo: {threads: 1, mem_mb: 2000, runtime: 15, gpu: 0}
  fast: {threads: 1, mem_mb: 4000, runtime: 60, gpu: 1}   # also for a recipe of your own
  paper: {threads: 4, mem_mb: 16000, runtime: 240, gpu: 1}

# The target `slides` runs `nuseg predict` with one job per slide.
slides:
  model: null
  inputs: []
  out: null
  mpp: null
  resources: {threads: 4, mem_mb: 4000, runtime: 60, gpu: 0}

recipes:
  demo:
    pairs: [[demo_a, demo_b]]
    repeats: 1
    steps: 100
    batch: 4              # crops per domain and step
    crop: 48              # a smaller image is used whole
    augment: true         # flips and quarter turns
    learning_rate: 0.01
    encoder_share: 1      # of that rate, for a backbone's pretrained encoder
    clip: 0.3             # the longest gradient of the segmenter; 0 is no limit
    weight_decay: 0.01
    schedule: one_cycle   # or constant
    standardise: source   # source: per channel, by the source alone; own: each set by its own
    auxiliary_width: 4    # first layer of the reconstruction network and the discriminators
    snapshots: 2          # weights kept for the rules that select
    averaged_share: 0     # of the last steps, whose weights are averaged into the model
    exposure: 1           # the largest factor by which a source crop is brightened or dimmed
    backbones:
      unet: {architecture: unet, width: 8, depth: 2, norm: none, prior: 0.1}
      fcn: {architecture: fcn8s, width: 4, hidden: 16, norm: batch, prior: 0.1}
      unetpp: {architecture: unetpp, width: 6, depth: 2, norm: batch, prior: 0.1}
      transunet: {architecture: transunet, width: 8, blocks: [1, 1, 1], layers: 1, window: 3, prior: 0.1}
    settings:             # changes to methods' settings in this recipe alone
      endouda: {tile: 16, search_steps: 3}
      # So small a network learns neither offsets nor to see through strong jitter in 100 steps.
      stain_jitter: {stain_strength: 0.5, light_strength: 0.1}
      source_instances: {head_name: binary, light_strength: 0.1}
      stain_teacher:
        {head_name: binary, light_strength: 0.1, recolour_early: true, warm_up: 0.7, least_warm_up_steps: 0}
      unimatch: {jitter: 0.1}   # at the published strength, so small a network finds no nuclei
      # In so few steps, the reconstruction network learns nothing at the published rate.
      cellseg_uda: {auxiliary_rate: 0.02}
      cellseg_ssda: {auxiliary_rate: 0.02}
      selfensemb: {auxiliary_rate: 0.02}
      nuseg_uda: {auxiliary_rate: 0.02}
      nuseg_ssda: {auxiliary_rate: 0.02}

  fast:
    pairs: [[monuseg, tnbc], [tnbc, monuseg]]
    leaderboard_pairs:    # without this key, the leaderboard has the recipe's pairs
      [[monuseg, tnbc], [tnbc, monuseg], [monuseg, nuinsseg], [nuinsseg, monuseg],
       [tnbc, nuinsseg], [nuinsseg, tnbc]]
    tuning_pairs: [[monuseg, tnbc], [tnbc, nuinsseg], [nuinsseg, monuseg]]   # likewise
    repeats: 3
    steps: 600
    batch: 4
    crop: 128
    augment: true
    learning_rate: 0.004
    encoder_share: 0.05
    clip: 0.3
    weight_decay: 0.01
    schedule: one_cycle
    standardise: source
    auxiliary_width: 8
    snapshots: 6
    averaged_share: 0.5
    exposure: 1.5
    backbones:
      # `mosaic` trains on four crops side by side, so that the network sees less of their padding.
      unet: {architecture: light_unet, encoder: convnext_atto.d2_in1k, last_blocks: 3, prior: 0.1, mosaic: true}
      fcn: {architecture: fcn8s, encoder: convnext_atto.d2_in1k, hidden: 64, norm: layer, prior: 0.1, mosaic: true}
      unetpp:
        {architecture: unetpp, encoder: convnext_atto.d2_in1k, last_blocks: 3, width: 32, norm: layer,
         prior: 0.1, mosaic: true}
      transunet:
        {architecture: transunet, encoder: convnext_atto.d2_in1k, last_blocks: 3, width: 16, layers: 2,
         window: 8, norm: layer, prior: 0.1, mosaic: true}
    settings:
      # Chosen by the published trials. A method that is not named keeps its own settings.
      stain_teacher: {threshold: 0.3, warm_up: 0.5}
      source_instances: {stain_strength: 0.3}
      stain_jitter: {stain_strength: 0.2}
      nuseg_uda: {adv_image_weight: 0.0001}
      nuseg_ssda: {auxiliary_rate: 0.01}
      cellseg_uda: {adv_prediction_weight: 0.0001}
      cellseg_ssda: {auxiliary_rate: 0.01}
      adaptsegnet: {adv_weight: 0.00001}
      advent: {adv_weight: 0.00001}
      da_adv: {adv_weight: 0.00003}
      endouda: {reconstruction_weight: 2, search_steps: 3, search_rate: 0.2}   # the search is shortened for time
      fda: {beta: 0.005, entropy_weight: 0.0005}
      joint: {labelled_weight: 4}
      macenko: {percentile: 0.5}
      mani: {warm_up: 0.5}
      orclemb: {cluster_weight: 0.005}
      selfensemb: {auxiliary_rate: 0.01, consistency_weight: 0.01}
      target_statistics: {target_share: 0.1}
      unimatch: {confidence: 0.8, jitter: 0.25, warm_up: 0.5}

  paper:
    pairs: [[monuseg, tnbc], [tnbc, monuseg]]
    repeats: 3
    steps: 5000
    batch: 1
    crop: 512
    augment: false
    learning_rate: 0.0001
    encoder_share: 1
    clip: 0
    weight_decay: 0.0
    schedule: constant
    standardise: own
    auxiliary_width: 64
    snapshots: 10
    averaged_share: 0
    exposure: 1
    backbones:
      unet: {architecture: unet}
      fcn: {architecture: fcn8s, norm: batch, head_scale: 0.01, prior: 0.1}
      unetpp: {architecture: unetpp}
      transunet: {architecture: transunet}
    settings:   # as in the authors' code, a labelled target image is drawn no more often than another
      joint: {oversample_labels: false}
      cellseg_ssda: {oversample_labels: false}
      nuseg_ssda: {oversample_labels: false}
      unimatch: {oversample_labels: false}
      stain_teacher: {oversample_labels: false}

# The leaderboard and Tables 1 and 2 list every method found; rows here are added to them.
tables:
  leaderboard:
    - &jittered_ceiling
      {method: target_trained, variant: jitter, label: "U-Net (target-trained, jitter)", trained_as: stain_jitter}

  table1:
    - {method: endouda, variant: no_search, label: EndoUDA w/o search, refine: false}
    - {method: selfensemb, variant: no_crf, label: SelfEnsemb w/o CRF, refine: false}
    - *jittered_ceiling

  table3:
    - {method: cellseg_uda}
    - method: nuseg_uda
      variant: cellseg_with_adv_image
      label: CellSegUDA w/ L_advI
      settings: {entropy_weight: 0, translated_weight: 0, cluster_weight: 0}
    - method: nuseg_uda
      variant: cellseg_with_translated
      label: CellSegUDA w/ L_trans
      settings: {entropy_weight: 0, adv_image_weight: 0, cluster_weight: 0}
    - method: nuseg_uda
      variant: cellseg_with_cluster
      label: CellSegUDA w/ L_cl
      settings: {entropy_weight: 0, adv_image_weight: 0, translated_weight: 0}
    - {method: nuseg_uda, variant: no_adv_image, label: NuSegUDA w/o L_advI, settings: {adv_image_weight: 0}}
    - {method: nuseg_uda, variant: no_translated, label: NuSegUDA w/o L_trans, settings: {translated_weight: 0}}
    - {method: nuseg_uda, variant: no_cluster, label: NuSegUDA w/o L_cl, settings: {cluster_weight: 0}}
    - {method: nuseg_uda}

  table4:
    - {method: nuseg_uda, backbone: fcn, label: NuSegUDA with backbone FCN}
    - {method: nuseg_uda, backbone: unet, label: NuSegUDA with backbone U-Net}
    - {method: nuseg_uda, backbone: unetpp, label: NuSegUDA with backbone UNet++}
    - {method: nuseg_uda, backbone: transunet, label: NuSegUDA with backbone TransUNet}

  # What each part of StainTeacher earns.
  table5:
    - {method: stain_teacher, variant: no_pseudo_labels, label: w/o pseudo-labels, settings: {pseudo_weight: 0}}
    - {method: stain_teacher, variant: no_scale_matching, label: w/o matching the scale, settings: {match_scale: false}}
    - {method: stain_teacher, variant: no_recolouring, label: w/o recolouring, settings: {recolour: false}}
    - {method: stain_teacher, variant: no_jitter, label: w/o stain and light jitter, settings: {stain_strength: 0, light_strength: 0}}
    - {method: stain_teacher, variant: no_offsets, label: w/o offsets, settings: {head_name: binary}}
    - {method: source_instances}
    - {method: stain_teacher}
