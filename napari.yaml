name: napari-slimseg
display_name: SlimSeg
visibility: public
categories: [Segmentation, Annotation, IO, Measurement]
contributions:
  commands:
    - id: napari-slimseg.dock
      title: Segment CT or skin photos
      python_name: napari_slimseg.plugin.dock:SlimSegDock
    - id: napari-slimseg.read
      title: Open a scan, photo or mask
      python_name: napari_slimseg.plugin.readers:get_reader
    - id: napari-slimseg.write_labels
      title: Save a mask on its image's grid
      python_name: napari_slimseg.plugin.writers:write_labels
    - id: napari-slimseg.abdominal_ct
      title: Open the sample CT
      python_name: napari_slimseg.plugin.samples:abdominal_ct
    - id: napari-slimseg.synthetic_lesion
      title: Draw a synthetic skin lesion
      python_name: napari_slimseg.plugin.samples:synthetic_lesion
  widgets:
    - command: napari-slimseg.dock
      display_name: SlimSeg
  menus:
    napari/layers/segment:
      - command: napari-slimseg.dock
  readers:
    - command: napari-slimseg.read
      filename_patterns:
        # Exported DICOM files often have no ending, and then their names end in a digit.
        ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.ima", "*[0-9]",
         "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.tif", "*.tiff"]
      accepts_directories: true
  writers:
    - command: napari-slimseg.write_labels
      display_name: SlimSeg mask
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .gz, .seg.nrrd, .nrrd, .dcm, .stl, .png]
  sample_data:
    - command: napari-slimseg.abdominal_ct
      key: abdominal_ct
      display_name: Abdominal CT
    - command: napari-slimseg.synthetic_lesion
      key: synthetic_lesion
      display_name: Skin lesion (synthetic)
