# The default settings, which docs/settings.md describes. To override some of them, pass --config,
# or pass --configfile with a file that contains only your overrides.

# Each subdirectory of data_dir is a dataset, for example with the layout
# {train,val,test}/<class>/<image>. docs/data.md lists the other layouts.
data_dir: data
# If true, networks use this machine's GPUs or request one on a cluster. If false, they use CPUs.
gpu: true
# Images are stretched to a square with this side, in pixels.
size: 84
# With `object`, each photo is first cropped around its salient object. With `whole`, it is not.
framing: whole
# If true, unreadable images are skipped and listed. If false, they stop the workflow.
skip_bad_images: false

# These are the saliency detectors and their settings, which docs/detectors.md describes. To add a
# detector, add an entry such as `mine: {maps: DIRECTORY}` or `mine: {function: "module:function"}`.
detectors:
  # `superpixels` sets the approximate number of superpixels per image. The default is 400.
  rbd: {}
  # For these two, `weights` names a file from `salprep train` to replace the bundled weights.
  mnl: {}
  rfcn: {}

# An entry `mnl: {images: DIRECTORY}` or `rfcn: {images: DIRECTORY, masks: DIRECTORY}` makes the
# workflow train that detector first. An entry also accepts the options of `salprep train`, such as
# backbone, size and epochs. See docs/detector-training.md.
detector_training: {}

# These are the two dilation radii, as fractions of the image's side.
radii:
  r1: 0.04
  r2: 0.08

# Every experiment except `detectors` uses this detector.
detector: mnl
# This detector finds the objects for `framing: object` and for `query_backgrounds: shifted`.
object_detector: rfcn
# An experiment uses this method unless its sweep lists methods. Detector comparisons use it too.
method: inter
# An episode has this many classes.
way: 5
# Each value is a number of support images per class, and gets a separate model.
shots: [1, 5]
# This selects one of the training schedules under `recipes` below.
recipe: fast
# The other protocols are trainval, batch_statistics, authors and openmic. See docs/method.md.
protocol: inductive
# On the Open MIC dataset, a model is trained on this part and tested on the next part.
part: p1
# Each seed gets a separate training. A table row reports their mean and standard deviation.
seeds: [0]
# If this is a number, all seeds share one pre-training, which uses that number as its seed.
pretraining_seed: null

# Models are evaluated on this split. Use val while you are choosing between settings.
split: test
# These select the dataset, way and shot of the evaluation. If null, it uses those of the training.
test_on: null
test_way: null
test_shot: null
# With `shifted`, the object of each query image is pasted onto the background of another class.
query_backgrounds: original
# This is the seed of the test episodes, which all runs share.
test_seed: 0

# A method is a variant of the model. docs/method.md explains these methods and their keys.
methods:
  relation_net: {network: relation_net}
  sosn: {network: sosn}
  protonet: {network: plain, head: protonet}
  cosine: {network: plain, head: cosine}
  no_segmentation: {network: unsegmented}
  no_hallucination: {}
  intra_plain: {mixing: intra}
  intra: {mixing: intra, beta: 0.01}
  intra_dilated: {mixing: intra, beta: 0.01, dilated: true}
  inter_plain: {mixing: inter}
  inter_trir: {mixing: inter, beta: 0.2}
  inter_hsp: {mixing: inter, beta: 0.2, alpha: 1, tau: 0.8}
  inter: {mixing: inter, beta: 0.2, alpha: 1}
  # These methods train nothing. Their encoder was pretrained on data that includes ImageNet,
  # and can be replaced by another timm model.
  dinov2: {network: frozen, encoder: &dinov2 vit_small_patch14_reg4_dinov2.lvd142m}
  dinov2_quick: {network: frozen, encoder: *dinov2, encoder_size: 154}
  dinov2_accurate: {network: frozen, encoder: vit_base_patch14_reg4_dinov2.lvd142m}
  dinov2_class_token: {network: frozen, encoder: *dinov2, foreground: 0}
  # To add a hallucination function, add an entry such as `mine: {function: "module:function"}`.
  # In the sweeps below, the name `own` stands for all methods that have a function.

# Each experiment defines the target results/{dataset}_{name}.csv, a table with one row for each
# combination of the values in its sweep. See docs/experiments.md.
experiments:
  methods:
    sweep: {method: [relation_net, sosn, no_segmentation, no_hallucination, intra, inter, own]}
    axis: method
    baseline: no_hallucination
    paper_table: 1
  transfer:
    sweep:
      {test_on: all, part: [p1, p2, p3, p4], way: [5, 10], shot: [1, 2, 3],
       method: [relation_net, sosn, intra, inter, own]}
    axis: shot
    baseline: sosn
    paper_table: 2
  shots:
    sweep:
      shot: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
      method:
        [relation_net, sosn, no_segmentation, no_hallucination, intra_plain, intra, inter_plain,
         inter_trir, inter_hsp, inter, own]
    axis: shot
    baseline: no_hallucination
    paper_table: 3
  dilation: {sweep: {method: [intra, intra_dilated]}, axis: method, paper_table: 4}
  ways:
    sweep:
      {test_way: [5, 10, 15, 20], shot: 5,
       method: [relation_net, sosn, no_segmentation, no_hallucination, intra, inter, own]}
    axis: way
    baseline: no_hallucination
  beta: {sweep: {shot: 5, method: intra, beta: [0, 0.005, 0.01, 0.1, 0.5]}, axis: beta}
  alpha: {sweep: {shot: 1, method: inter, alpha: [0, 0.5, 1, 2, 5, 30]}, axis: alpha}
  tau: {sweep: {shot: 1, method: inter_hsp, tau: [0.6, 0.7, 0.8, 0.9]}, axis: tau}
  detectors: {sweep: {detector: all}, axis: detector}
  sizes: {sweep: {size: [84, 224]}, axis: size}
  framing: {sweep: {framing: [whole, object]}, axis: framing}
  background_shift:
    sweep:
      query_backgrounds: [original, shifted]
      method: [relation_net, sosn, no_segmentation, no_hallucination, intra, inter, own]
    axis: method
    baseline: no_hallucination
  encoders: {sweep: {method: [dinov2_class_token, dinov2]}, axis: method}
  backbones:
    sweep: {backbone: [conv4, resnet12], method: [protonet, cosine, inter]}
    axis: method
    baseline: cosine

# A recipe is a training schedule. docs/recipes.md explains its keys, and gives the source of each
# value in the recipe `paper`.
recipes:
  fast:
    pretraining:
      steps: 16000
      batch_size: 64
      optimiser: muon
      rate: 0.02
      weight_decay: 0.06
      phases:
        - {until: 0.45, scale: 0.45, crop: 0.25}
        - {until: 0.85, scale: 0.64, crop: 0.3}
        - {crop: 0.7}
    # A mapping such as {fraction: 0.5} makes the methods that hallucinate do so in pre-training too.
    pretraining_hallucination: null
    episodic:
      {steps: 1000, queries: 5, loss: cross_entropy, optimiser: muon, rate: 0.02, femn_rate: 0.1,
       pool_each_pair: true, mirrors: true}
    continued_steps: 100
    validation: {every: 500, episodes: 300, queries: 10}
    test: {episodes: 2000, queries: 15}
    # Backgrounds from other images lowered the validation accuracy, and this alpha gives them
    # almost no weight. See "Hallucination under fast" in docs/recipes.md.
    methods: {inter: {alpha: 30}}
  paper:
    episodic:
      {steps: 200000, queries: 5, loss: squared_error, optimiser: adam, rate: 0.001,
       halve_every: 100000, clip: 0.5}
    validation: {every: 2500, episodes: 600, queries: 3}
    test: {episodes: 600, queries: 3}
  smoke:
    episodic: {steps: 3, queries: 1, loss: squared_error, optimiser: adam, rate: 0.001}
    validation: {every: 3, episodes: 3, queries: 1}
    test: {episodes: 5, queries: 1}

# Each entry overrides settings for one dataset. It can set anything above except data_dir and gpu.
datasets:
  demo:
    size: 48
    shots: [1]
    recipes:
      fast:
        # The only phase keeps the full resolution, because downscaling blurs the demo's patterns.
        pretraining: {steps: 100, batch_size: 32, phases: [{crop: 0.7}]}
        episodic: {steps: 200, queries: 2}
        validation: {every: 100, episodes: 50, queries: 2}
        test: {episodes: 200, queries: 3}
    experiments:
      transfer: {sweep: {way: 5}}
      ways: {sweep: {test_way: [2, 5, 8]}}
      sizes: {sweep: {size: [48, 64]}}
  # The classes of Open MIC have few photos, so its episodes have fewer shots and queries.
  openmic:
    shots: [1, 2, 3]
    recipes:
      fast:
        episodic: {queries: 2}
        validation: {queries: 2}
        test: {episodes: 1000, queries: 2}
      paper:
        episodic: {steps: 50000, queries: 2, rate: 0.0001}
        validation: {queries: 2}
        test: {episodes: 1000, queries: 2}
