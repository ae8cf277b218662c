"""Keys of `Part.traits` that tell the rules what a dataset's records are."""

# Masks or other targets of another dataset's images. Blank ones are all alike.
TARGETS = "targets"
# A row for each box or caption, so that several rows name one file.
ANNOTATIONS = "annotations"
# Its value is the folder that holds both these images and their masks or label files.
PAIRED_IN = "paired-in"
