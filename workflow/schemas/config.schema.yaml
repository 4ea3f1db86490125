# Written by `python -m nuseg.plan.fields`.
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  Backbone:
    additionalProperties: true
    properties:
      architecture:
        title: Architecture
        type: string
    required:
    - architecture
    title: Backbone
    type: object
  RecipeEntry:
    additionalProperties: false
    properties:
      pairs:
        description: The directions of the tables, as `[[source, target], ...]`
        items:
          items:
            type: string
          maxItems: 2
          minItems: 2
          type: array
        minItems: 1
        title: Pairs
        type: array
      leaderboard_pairs:
        anyOf:
        - items:
            items:
              type: string
            maxItems: 2
            minItems: 2
            type: array
          minItems: 1
          type: array
        - type: 'null'
        default: null
        description: The directions of the leaderboard; by default, `pairs`
        title: Leaderboard Pairs
      tuning_pairs:
        anyOf:
        - items:
            items:
              type: string
            maxItems: 2
            minItems: 2
            type: array
          minItems: 1
          type: array
        - type: 'null'
        default: null
        description: The directions of the trials; by default, `pairs`
        title: Tuning Pairs
      repeats:
        description: How many repeats each row has in each direction
        maximum: 100
        minimum: 1
        title: Repeats
        type: integer
      backbones:
        additionalProperties:
          $ref: '#/$defs/Backbone'
        description: Networks by name. `unet` is every row's default
        title: Backbones
        type: object
      settings:
        additionalProperties:
          additionalProperties: true
          type: object
        default: {}
        description: As the top-level key, for this recipe only
        title: Settings
        type: object
      steps:
        description: Training steps
        minimum: 1
        title: Steps
        type: integer
      batch:
        description: Crops of each domain in a step
        minimum: 1
        title: Batch
        type: integer
      crop:
        description: The side of a crop in pixels; a smaller image is used whole
        minimum: 1
        title: Crop
        type: integer
      augment:
        description: Whether crops are flipped and turned
        title: Augment
        type: boolean
      learning_rate:
        description: The segmenter's peak learning rate
        exclusiveMinimum: 0
        title: Learning Rate
        type: number
      encoder_share:
        description: The share of that rate at which an encoder learns
        minimum: 0
        title: Encoder Share
        type: number
      clip:
        description: The largest norm of the segmenter's gradient; 0 is no limit
        minimum: 0
        title: Clip
        type: number
      weight_decay:
        description: AdamW's weight decay
        minimum: 0
        title: Weight Decay
        type: number
      schedule:
        description: 'The course of the learning rate: `one_cycle` or `constant`'
        enum:
        - one_cycle
        - constant
        title: Schedule
        type: string
      standardise:
        description: '`source`: by the source''s statistics alone; `own`: each data set by its own'
        enum:
        - source
        - own
        title: Standardise
        type: string
      auxiliary_width:
        description: The width of the reconstruction network and discriminators; 64 in the paper
        minimum: 1
        title: Auxiliary Width
        type: integer
      snapshots:
        description: How many sets of weights the selection rules choose among
        minimum: 1
        title: Snapshots
        type: integer
      averaged_share:
        default: 0.0
        description: The share of the last steps whose weights are averaged into the model; by default,
          0
        maximum: 1
        minimum: 0
        title: Averaged Share
        type: number
      exposure:
        default: 1.0
        description: The largest factor by which a source crop is brightened or dimmed; by default, 1
        minimum: 1
        title: Exposure
        type: number
    required:
    - pairs
    - repeats
    - backbones
    - steps
    - batch
    - crop
    - augment
    - learning_rate
    - encoder_share
    - clip
    - weight_decay
    - schedule
    - standardise
    - auxiliary_width
    - snapshots
    title: RecipeEntry
    type: object
  Resources:
    additionalProperties: false
    properties:
      threads:
        default: 1
        minimum: 1
        title: Threads
        type: integer
      mem_mb:
        default: 2000
        minimum: 1
        title: Mem Mb
        type: integer
      runtime:
        default: 20
        minimum: 1
        title: Runtime
        type: integer
      gpu:
        default: 0
        maximum: 1
        minimum: 0
        title: Gpu
        type: integer
    title: Resources
    type: object
  RowEntry:
    additionalProperties: false
    properties:
      method:
        description: Required
        title: Method
        type: string
      variant:
        default: ''
        description: The row's name in `scores.csv`; required with `settings`, `refine` or `trained_as`
        title: Variant
        type: string
      settings:
        additionalProperties: true
        default: {}
        description: 'Changes to the method for this row: an ablation'
        title: Settings
        type: object
      backbone:
        default: ''
        description: One of the recipe's `backbones`
        title: Backbone
        type: string
      labelled_pct:
        default: 0
        description: The share of labelled target images, for a method that uses them
        maximum: 100
        minimum: 0
        title: Labelled Pct
        type: integer
      refine:
        default: true
        description: '`false` leaves out the method''s test-time step, and shares the method''s runs'
        title: Refine
        type: boolean
      trained_as:
        default: ''
        description: A method to train on the labelled target in this one's place
        title: Trained As
        type: string
      label:
        default: ''
        description: The row's name in tables
        title: Label
        type: string
    required:
    - method
    title: RowEntry
    type: object
  Slides:
    additionalProperties: false
    properties:
      model:
        anyOf:
        - type: string
        - type: 'null'
        title: Model
      inputs:
        items:
          type: string
        title: Inputs
        type: array
      out:
        anyOf:
        - type: string
        - type: 'null'
        title: Out
      mpp:
        anyOf:
        - exclusiveMinimum: 0
          type: number
        - type: 'null'
        title: Mpp
      resources:
        $ref: '#/$defs/Resources'
    required:
    - model
    - inputs
    - out
    - mpp
    - resources
    title: Slides
    type: object
  Tuning:
    additionalProperties: false
    properties:
      trials:
        description: How many settings each method may try, its published ones included
        maximum: 100
        minimum: 1
        title: Trials
        type: integer
      labelled_pct:
        description: The share of labelled target images in the trials of methods that need some
        maximum: 100
        minimum: 1
        title: Labelled Pct
        type: integer
    required:
    - trials
    - labelled_pct
    title: Tuning
    type: object
additionalProperties: false
properties:
  recipe:
    description: '`demo`, `fast`, `paper`, or one that you add under `recipes`'
    title: Recipe
    type: string
  methods:
    anyOf:
    - items:
        type: string
      type: array
    - type: 'null'
    description: Run and tabulate only these; `null` is every method found
    title: Methods
  repeats:
    anyOf:
    - maximum: 100
      minimum: 1
      type: integer
    - type: 'null'
    description: In place of the recipe's number of repeats
    title: Repeats
  steps:
    anyOf:
    - minimum: 1
      type: integer
    - type: 'null'
    description: In place of the recipe's number of steps
    title: Steps
  split:
    description: '`patient`, or `random` for the paper''s 80/10/10 by image'
    enum:
    - patient
    - random
    title: Split
    type: string
  results:
    description: The folder for all outputs
    title: Results
    type: string
  datasets:
    additionalProperties:
      anyOf:
      - type: string
      - type: 'null'
    description: 'Your own data sets, as `name: folder`'
    title: Datasets
    type: object
  settings:
    additionalProperties:
      additionalProperties: true
      type: object
    description: 'Changes to a method''s settings, as `method: {setting: value}`'
    title: Settings
    type: object
  labelled_pcts:
    description: The shares of labelled target images in Table 2
    items:
      maximum: 100
      minimum: 1
      type: integer
    title: Labelled Pcts
    type: array
  tuning:
    $ref: '#/$defs/Tuning'
    description: The budget of the target `tune`
  resources:
    additionalProperties:
      $ref: '#/$defs/Resources'
    description: What a training asks for, by recipe
    title: Resources
    type: object
  slides:
    $ref: '#/$defs/Slides'
    description: The model, inputs and output folder of the target `slides`
  recipes:
    additionalProperties:
      $ref: '#/$defs/RecipeEntry'
    description: The recipes, by name
    title: Recipes
    type: object
  tables:
    additionalProperties:
      items:
        $ref: '#/$defs/RowEntry'
      type: array
    description: The rows of each table
    title: Tables
    type: object
required:
- recipe
- methods
- repeats
- steps
- split
- results
- datasets
- settings
- labelled_pcts
- tuning
- resources
- slides
- recipes
- tables
title: nuseg's config.yaml
type: object
