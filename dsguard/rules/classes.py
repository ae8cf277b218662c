"""Class folders that give the wrong class numbers."""

from collections.abc import Iterator

from dsguard.model.dataset import Dataset
from dsguard.model.finding import Finding
from dsguard.model.splits import is_held_out
from dsguard.model.traits import TARGETS
from dsguard.rules.base import Rule, Symptom
from dsguard.rules.scene import Scene
from dsguard.text import plural, some


def _training_split(scene: Scene) -> Dataset:
    """A scan may cover several projects, so the split is looked for in the nearest folder that has two."""
    splits = [other for other in scene.family if other.classes and other.split]
    folder = scene.dataset.path.rstrip("/")
    while True:
        folder = folder.rpartition("/")[0]
        near = [other for other in splits if not folder or other.path.startswith(folder + "/")]
        if len(near) > 1 or not folder:
            own = (other for other in near if other is scene.dataset or other.split != scene.dataset.split)
            return min(own, key=lambda other: is_held_out(other.split))


def _against_training(scene: Scene) -> Iterator[Finding]:
    dataset = scene.dataset
    if not (dataset.classes and dataset.split) or scene.has(TARGETS):
        return
    model = _training_split(scene)
    numbers = {name: number for number, name in enumerate(model.classes)}
    shifted = [(name, own) for own, name in enumerate(dataset.classes) if numbers.get(name, own) != own]
    lacking = sorted(numbers.keys() - set(dataset.classes))
    extra = [name for name in dataset.classes if name not in numbers]
    differences = " and ".join(
        f"{verb} {some(names)}" for verb, names in (("lacks", lacking), ("adds", extra)) if names
    )
    if lacking and not extra and dataset.format == "list" and not dataset.parts[0].ordered:
        # A table gives class names, and the training code decides on their numbers.
        message = f"{differences}; number its classes with the class map of {model.path}"
        yield scene.finding(CLASS_MISMATCH.name, "note", message, cause="fewer-classes")
    elif shifted:
        name, own = shifted[0]
        message = (
            f"{differences or 'orders its classes differently'}, so "
            f"{plural(len(shifted), 'class has', 'classes have')} another number than in {model.path}: "
            f"{name} is {own} here and {numbers[name]} there"
        )
        yield scene.finding(CLASS_MISMATCH.name, "warning", message, cause="class-numbers")
    elif len(extra) == len(dataset.classes):
        message = f"shares no class with {model.path}, so its class numbers mean other classes"
        yield scene.finding(CLASS_MISMATCH.name, "note", message, cause="other-classes")
    elif extra:
        message = f"{differences}, unlike {model.path}, so a model trained there has no number for them"
        yield scene.finding(CLASS_MISMATCH.name, "warning", message, cause="extra-classes")


CLASS_MISMATCH = Rule(
    "class-mismatch",
    summary="Class folders that give different class numbers in different splits; hidden or empty class "
    "folders",
    finds="A split whose class folders are not those of the training split, folders such as "
    "`.ipynb_checkpoints` among the classes, and class folders with no image.",
    hurts="Loaders number the sorted folders of each split on their own. One missing or extra folder shifts "
    "every later class, so validation compares with the wrong labels and accuracy looks like chance.",
    fix="Give every split the same class folders, or pass the training split's class map to the other "
    "loaders. `dsguard fix PATH --apply` quarantines hidden folders.",
    severity="Warning. Error where `--for` names a framework that numbers classes by folder.",
    check=_against_training,
    remedy=lambda fault: fault.fix() if fault.cause == "hidden-class" else None,
    symptoms=(
        Symptom(
            ("Found no valid file for the classes",),
            (
                "A class folder is empty or hidden, such as .ipynb_checkpoints.",
                "Its images have an ending that ImageFolder skips.",
            ),
            "torch",
        ),
        Symptom(
            ("Couldn't find any class folder",),
            ("The images lie directly in the folder, and ImageFolder wants a subfolder for each class.",),
            "torch",
            elsewhere="A flat folder is not a finding. Point the loader at the folder above the classes.",
        ),
    ),
)
