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
        # napari chooses readers by pattern alone, so whatever microscopy uses too is left to others: TIFF, PNG, BMP,
        # zip, JSON and folders, which may be Zarr. The dock opens those.
        ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.hdr", "*.hdr.gz", "*.dcm", "*.dicom", "*.ima",
         "*.jpg", "*.jpeg", "*.jpe", "*.jfif", "*.webp", "*.avif", "*.heic", "*.heif", "*.hif", "*.coco.json",
         # Exported DICOM files often have no ending but a number. In .nd2 and .h5 a letter comes before the digit.
         "*[!a-z][0-9]"]
      accepts_directories: false
  writers:
    - command: napari-slimseg.write_labels
      display_name: SlimSeg mask
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .gz, .seg.nrrd, .nrrd, .dcm, .rtstruct.dcm, .stl, .png, .coco.json, .json]
  sample_data:
    - command: napari-slimseg.abdominal_ct
      key: abdominal_ct
      display_name: Abdominal CT
    - command: napari-slimseg.synthetic_lesion
      key: synthetic_lesion
      display_name: Skin lesion (synthetic)
