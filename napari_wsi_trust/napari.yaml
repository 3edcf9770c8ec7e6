name: napari-wsi-trust
display_name: WSI Trust
contributions:
  commands:
    - id: napari-wsi-trust.read
      python_name: napari_wsi_trust.viewer.reader:get_reader
      title: Open a slide or a result
    - id: napari-wsi-trust.analyze
      python_name: napari_wsi_trust.viewer.analyze.dock:AnalyzeDock
      title: Analyze a slide
    - id: napari-wsi-trust.worklist
      python_name: napari_wsi_trust.viewer.worklist.dock:WorklistDock
      title: Analyze and review a folder of slides
    - id: napari-wsi-trust.train
      python_name: napari_wsi_trust.viewer.train.dock:TrainingDock
      title: Train a model
    - id: napari-wsi-trust.sample
      python_name: napari_wsi_trust.viewer.reader:read_sample
      title: Open the sample slide
  readers:
    - command: napari-wsi-trust.read
      filename_patterns:
        ["*.svs", "*.ndpi", "*.vms", "*.vmu", "*.scn", "*.mrxs", "*.svslide", "*.bif", "*.czi", "*.dcm", "*.avs",
         "*.png", "*.jpg", "*.jpeg", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.qptiff", "*.trust.h5"]
      accepts_directories: true
  widgets:
    - command: napari-wsi-trust.analyze
      display_name: Analyze
    - command: napari-wsi-trust.worklist
      display_name: Worklist
    - command: napari-wsi-trust.train
      display_name: Train
  sample_data:
    - command: napari-wsi-trust.sample
      key: skin
      display_name: Skin (H&E)
