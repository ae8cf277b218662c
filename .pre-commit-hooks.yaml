- id: dsguard
  name: dsguard
  description: Scan datasets for faults. Give their paths, and any options, in `args`.
  entry: dsguard scan
  args: [data]
  language: python
  language_version: python3.14
  # Datasets are seldom tracked by git, and a dataset is judged as a whole. The cache keeps this quick.
  pass_filenames: false
  always_run: true
