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
    - id: napari-wsi-trust.teach
      python_name: napari_wsi_trust.viewer.teach.dock:TeachDock
      title: Teach tissue classes and measure areas
    - id: napari-wsi-trust.worklist
      python_name: napari_wsi_trust.viewer.worklist.dock:WorklistDock
      title: Analyze and review a folder of slides
    - id: napari-wsi-trust.train
      python_name: napari_wsi_trust.viewer.train.dock:TrainingDock
      title: Train a model
    - id: napari-wsi-trust.validate
      python_name: napari_wsi_trust.viewer.validate.dock:ValidateDock
      title: Validate a model at your lab
    - id: napari-wsi-trust.sample
      python_name: napari_wsi_trust.viewer.reader:read_sample
      title: Open the sample slide
    - id: napari-wsi-trust.colon
      python_name: napari_wsi_trust.viewer.samples:read_colon_sample
      title: Download and analyse the colon sample
  readers:
    - command: napari-wsi-trust.read
      filename_patterns:
        ["*.svs", "*.ndpi", "*.vms", "*.vmu", "*.scn", "*.mrxs", "*.svslide", "*.bif", "*.czi", "*.dcm", "*.avs",
         "*.png", "*.jpg", "*.jpeg", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.qptiff",
         "*.bmp", "*.jp2", "*.j2k", "*.jpx", "*.jpf", "*.webp", "*.gif", "*.jfif", "*.dzi", "*.zarr", "*.trust.h5"]
      accepts_directories: true
  widgets:
    - command: napari-wsi-trust.analyze
      display_name: Analyze
    - command: napari-wsi-trust.teach
      display_name: Teach
    - command: napari-wsi-trust.worklist
      display_name: Worklist
    - command: napari-wsi-trust.train
      display_name: Train
    - command: napari-wsi-trust.validate
      display_name: Validate
  sample_data:
    - command: napari-wsi-trust.sample
      key: skin
      display_name: Skin (H&E)
    - command: napari-wsi-trust.colon
      key: colon
      display_name: Colon carcinoma (H&E, downloads 5 MB)
