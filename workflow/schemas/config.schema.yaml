$schema: https://json-schema.org/draft/2020-12/schema
title: nuseg's config.yaml
type: object
additionalProperties: false
required: [recipe, methods, repeats, steps, split, results, datasets, settings, labelled_pcts,
           resources, slides, recipes, tables]
properties:
  recipe: {type: string}
  methods:
    type: [array, "null"]
    items: {type: string}
    minItems: 1
    description: Name at least one method, or give null for all of them.
  repeats: {type: [integer, "null"], minimum: 1, maximum: 100}
  steps: {type: [integer, "null"], minimum: 1}
  split: {type: string, enum: [patient, random]}
  results:
    type: string
    pattern: "^[^{}]+$"
    description: Name a folder, without braces.
  datasets:
    type: object
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {type: [string, "null"]}
  settings: {$ref: "#/$defs/settings"}
  labelled_pcts:
    type: array
    items: {type: integer, minimum: 1, maximum: 100}
  resources:
    type: object
    additionalProperties: {$ref: "#/$defs/resources"}
  slides:
    type: object
    additionalProperties: false
    properties:
      model: {type: [string, "null"]}
      inputs: {type: [array, string], items: {type: string}}
      out:
        type: [string, "null"]
        pattern: "^[^{}]+$"
        description: Name a folder, without braces.
      mpp: {type: [number, "null"], exclusiveMinimum: 0}
      resources: {$ref: "#/$defs/resources"}
  recipes:
    type: object
    propertyNames:
      pattern: "^(?!(data|encoders|logs|published|slides)$)[A-Za-z0-9][A-Za-z0-9_-]*$"
      description: >-
        Name a recipe in letters, digits, '_' and '-', and not data, encoders, logs, published or
        slides, which are other folders of the results.
    additionalProperties: {$ref: "#/$defs/recipe"}
  tables:
    type: object
    propertyNames:
      pattern: "^(leaderboard|table[0-9]+)$"
      description: Name a table 'table' and a number.
    additionalProperties: {type: array, items: {$ref: "#/$defs/row"}}

$defs:
  name:
    type: string
    pattern: "^[A-Za-z0-9][A-Za-z0-9_]*$"
    description: It names a folder, so use letters, digits and '_'.
  count: {type: integer, minimum: 1}
  settings:
    type: object
    additionalProperties: {type: object}
  resources:
    type: object
    additionalProperties: false
    properties:
      threads: {$ref: "#/$defs/count"}
      mem_mb: {$ref: "#/$defs/count"}
      runtime: {$ref: "#/$defs/count"}
      gpu: {type: integer, minimum: 0, maximum: 1}
  recipe:
    type: object
    additionalProperties: false
    required: [pairs, repeats, steps, batch, crop, augment, learning_rate, encoder_share, clip,
               weight_decay, schedule, standardise, auxiliary_width, snapshots, backbones]
    properties:
      pairs:
        type: array
        minItems: 1
        items: &pair
          type: array
          items: {type: string}
          minItems: 2
          maxItems: 2
          uniqueItems: true
          description: Write pairs of two different data sets, as in [[monuseg, tnbc]].
      leaderboard_pairs: {type: [array, "null"], minItems: 1, items: *pair}
      repeats: {type: integer, minimum: 1, maximum: 100}
      steps: {$ref: "#/$defs/count"}
      batch: {$ref: "#/$defs/count"}
      crop: {$ref: "#/$defs/count"}
      augment: {type: boolean}
      learning_rate: {type: number, exclusiveMinimum: 0}
      encoder_share: {type: number, minimum: 0}
      clip: {type: number, minimum: 0}
      weight_decay: {type: number, minimum: 0}
      schedule: {type: string, enum: [one_cycle, constant]}
      standardise: {type: string, enum: [source, own]}
      auxiliary_width: {$ref: "#/$defs/count"}
      snapshots: {$ref: "#/$defs/count"}
      averaged_share: {type: number, minimum: 0, maximum: 1}
      settings: {$ref: "#/$defs/settings"}
      backbones:
        type: object
        required: [unet]
        propertyNames: {$ref: "#/$defs/name"}
        additionalProperties:
          type: object
          required: [architecture]
          properties:
            architecture: {type: string}
  row:
    type: object
    additionalProperties: false
    required: [method]
    properties:
      method: {type: string}
      variant: {$ref: "#/$defs/name"}
      backbone: {type: string}
      labelled_pct: {type: integer, minimum: 0, maximum: 100}
      label: {type: string}
      settings: {type: object}
      refine: {type: boolean}
      trained_as: {type: string}
