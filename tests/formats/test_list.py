import codecs

import numpy as np
import pytest

import dsguard
from dsguard.formats.base import NotThisFormatError
from dsguard.formats.list.survey import survey
from dsguard.model.options import Hints
from tests.builders import found, image, put

NAMES = ["a.jpg", "my cat.jpg", "sub/c.JPG", "d.jpg"]
CLEAN = "a.jpg 0\nmy cat.jpg 1\nsub/c.JPG 0\nd.jpg 1\n"
TABLE = "path,label\na.jpg,cat\nmy cat.jpg,dog\nsub/c.JPG,cat\nd.jpg,dog\n"


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(NAMES):
        put(tmp_path / "data" / name, image(seed))
    return tmp_path / "data"


def parts(folder, content, name="list.txt", **hints):
    return survey(str(put(folder / name, content)), Hints(**hints))


def entries(part):
    labels = part.loose.labels
    return part.loose.names.texts(), None if labels is None else labels.tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.txt", CLEAN),
        ("l.txt", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("l.txt", CLEAN.replace("\n", "\r")),
        ("l.txt", "\n\n" + CLEAN.replace("\n", "  \n \n").rstrip()),
        ("l.txt", CLEAN.replace(" 0", "\t0").replace(" 1", "\t1")),
        ("l.txt", CLEAN.replace(" 0", ",0").replace(" 1", ",1")),
        ("l.txt", "# made today\nimage label\n" + CLEAN),
        ("l.txt", "4\n" + CLEAN.replace("my cat.jpg", '"my cat.jpg"')),
        ("l.txt", CLEAN.replace("/", "\\")),
        ("l.txt", CLEAN.encode("utf-16")),
        ("l.txt", CLEAN.replace(" 0", " cat").replace(" 1", " dog")),
        ("l.lst", "7\t0.000000\ta.jpg\n2\t1.000000\tmy cat.jpg\n\n1 \t 0 \t sub/c.JPG\n0\t1\td.jpg\n"),
        ("l.csv", TABLE),
        ("l.csv", "\ufeffPets, 2024\n\n" + TABLE.replace("\n", "\r\n") + ",\n"),
        ("l.csv", "sep=;\n" + TABLE.replace(",", ";")),
        ("l.csv", TABLE.replace(",", ", ").replace("path", "File Name").replace("label", "LABEL")),
        ("l.csv", TABLE.partition("\n")[2]),
        ("l.csv", ',note,class,img\n0,"x\ny",0,a.jpg\n1,,1,"my cat.jpg"\n2,,0,sub/c.JPG\n3,,1,d.jpg\n'),
        ("l.csv", "id,breed\na,cat\nmy cat,dog\nsub/c,cat\nd,dog\n"),
        ("l.tsv", codecs.BOM_UTF16_BE + TABLE.replace(",", "\t").encode("utf-16-be")),
    ],
)
def test_every_form_reads_as_the_clean_one(folder, name, content):
    (part,) = parts(folder, content, name)
    assert entries(part) == (NAMES, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("content", "cause", "fails_caffe"),
    [
        ("\ufeffa.jpg 0\nd.jpg 1\n", "bom", True),
        ("a.jpg 0\r\nd.jpg 1\r\n", "crlf", False),
        ("a.jpg 0\n\nd.jpg 1\n", "blank-line", True),
        ("a.jpg\t0\nd.jpg\t1\n", "tab-separator", True),
        ("a.jpg 0 \nd.jpg 1\n", "trailing-space", True),
        ("my cat.jpg 0\nd.jpg 1\n", "space-in-path", False),
        ("a.jpg 2.7\nd.jpg 1.5\n", "non-integer-label", True),
    ],
)
def test_misread_lines_matter_only_to_their_framework(folder, content, cause, fails_caffe):
    (part,) = parts(folder, content)
    assert [(f.cause, f.severity) for f in part.findings] == [(cause, "latent")]
    assert dsguard.scan(part.path, framework="caffe").ok != fails_caffe


def test_one_word_among_numbers_is_an_error(folder):
    (part,) = parts(folder, CLEAN.replace("d.jpg 1", "d.jpg cat"))
    assert ("label-range", 3) in found(report := dsguard.scan(part.path), "error")
    assert ("non-finite", 3) not in found(report)
    assert np.isnan(part.loose.labels[3])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("README.txt", "a.jpg\n"),
        ("notes.txt", "The logo is in logo.png\n"),
        ("synsets.txt", "n01440764 tench, Tinca tinca\nn01443537 goldfish\n"),
        ("classes.txt", "sub\ndog\n"),
        ("1.txt", "0 0.5 0.5 0.1 0.2\n3 0.1 0.2 0.3 0.4\n"),
        ("a.csv", "a.jpg,1,2,3,4\n"),
        ("iris.csv", "id,width,species\n1,2.5,setosa\n2,3.5,virginica\n"),
        ("people.csv", "name,mail\nAda,ada@example.org\n"),
        ("requirements.txt", "numpy>=2.0\nruamel.yaml\n"),
        ("urls.txt", "https://example.invalid/a.jpg\n"),
        ("sums.txt", f"{'a' * 32}  a.jpg\n"),
        ("empty.txt", "\n \n"),
        ("binary.txt", b"\0\1a.jpg\n"),
    ],
)
def test_declines_what_is_no_list(folder, name, content):
    with pytest.raises(NotThisFormatError):
        parts(folder, content, name)


def test_label_vectors_and_text(folder):
    assert entries(parts(folder, "a.jpg 1 0.5\nd.jpg 0 2\n")[0])[1] == [[1, 0.5], [0, 2]]
    assert entries(parts(folder, "0\t1\t2\ta.jpg\n1\t3\t4\td.jpg\n", "l.lst")[0])[1] == [[1, 2], [3, 4]]
    assert entries(parts(folder, "0\t1\t2\ta.jpg\n1\t3\td.jpg\n", "l.lst")[0])[1] is None
    assert entries(parts(folder, "a.jpg see x.com 5\nd.jpg HOTEL\n")[0]) == (["a.jpg", "d.jpg"], None)
    assert entries(parts(folder, "1 a.jpg\n2 my cat.jpg\n")[0]) == (NAMES[:2], None)


def test_split_column_gives_a_part_each_with_the_same_classes(folder):
    train, val = parts(folder, "split,uri,label\nTRAIN,a.jpg,x\nval,d.jpg,y\ntrain,my cat.jpg,y\n", "l.csv")
    assert [(p.split, p.classes, entries(p)[1]) for p in (train, val)] == [
        ("train", ("x", "y"), [0, 1]),
        ("val", ("x", "y"), [1]),
    ]


def test_two_spellings_of_a_class_are_reported(folder):
    (part,) = parts(folder, TABLE.replace(",cat", ",Cat", 1), "l.csv")
    assert [(f.rule, f.severity) for f in part.findings] == [("class-mismatch", "warning")]


def test_named_label_column(folder):
    content = "path,a,b\na.jpg,1,5\nd.jpg,2,6\n"
    assert entries(parts(folder, content, "l.csv", labels="b")[0])[1] == [5, 6]
    with pytest.raises(dsguard.UsageError, match="a, b"):
        parts(folder, content, "l.csv", labels="c")


@pytest.mark.parametrize(
    ("listed", "root"),
    [("val.txt", "val"), ("val.txt", "photos"), ("val.txt", "raw/validation"), ("lists/val.txt", "images")],
)
def test_root_is_inferred_and_stated(tmp_path, listed, root):
    put(tmp_path / root / "1.jpg", image(0))
    put(tmp_path / "a_train/1.jpg", image(1))
    (part,) = parts(tmp_path, "1.jpg 0\n", listed)
    assert part.loose.root == str(tmp_path / root)
    assert part.inferred.endswith(root)


def test_list_without_any_file_asks_for_the_root(folder, tmp_path):
    listed = put(tmp_path / "far/away/from/it/list.txt", CLEAN)
    report = dsguard.scan(listed)
    assert found(report, "error") == [("file-missing", record) for record in range(4)]
    assert all("--root" in finding.fix for finding in report.findings)
    assert dsguard.scan(listed, root=folder).ok


def test_one_undecodable_image_among_two_thousand(tmp_path):
    data = image(0, height=8, width=8)
    for index in range(2000):
        put(tmp_path / f"{index}.jpg", data[:-30] if index == 1234 else data)
    listed = put(tmp_path / "train.lst", "".join(f"{i}\t{i % 2}.000000\t{i}.jpg\n" for i in range(2000)))
    (finding,) = dsguard.scan(listed).failing
    assert (finding.rule, finding.record, finding.key) == ("image-undecodable", 1234, "1234.jpg")


def test_other_files_are_opaque_but_litter_is_an_error(folder):
    for name in "1.wav", "2.wav", ".DS_Store":
        put(folder / name, name)
    report = dsguard.scan(put(folder / "list.txt", "1.wav 0\n2.wav 1\n.DS_Store 0\n"))
    assert (found(report), report.datasets[0].checked) == ([("stray-file", 2)], 3)


def test_masks_of_a_pair_list_are_checked(folder, tmp_path):
    listed = put(folder / "pairs.txt", "a.jpg d.jpg\nsub/c.JPG gone.png\n")
    assert [finding.key for finding in dsguard.scan(listed).failing] == ["gone.png"]
    with pytest.raises(dsguard.RefusedError, match="pairs"):
        dsguard.shard(listed, output=tmp_path / "out")


def test_source_list_resolves_even_missing_members(tmp_path):
    put(tmp_path / "h5/a.h5", "")
    (part,) = parts(tmp_path, "h5/a.h5\r\n\nh5/b.h5\n", "lists/train.txt")
    assert part.members == (str(tmp_path / "h5/a.h5"), str(tmp_path / "h5/b.h5"))


def test_url_among_paths_is_not_followed(folder):
    (part,) = parts(folder, "a.jpg\nd.jpg\nssh://example.invalid/x.jpg\n")
    assert "://" not in part.loose.names.text(2)


def test_unclosed_quote_is_reported(folder):
    (part,) = parts(folder, TABLE.replace(",dog", ',"dog', 1), "l.csv")
    assert [(f.cause, f.severity) for f in part.findings] == [("open-quote", "warning")]


def test_corpus_lists(corpus):
    report = dsguard.scan(corpus / "lists/mmocr")
    assert ([(d.format, d.records) for d in report.datasets], found(report)) == ([("list", 10)], [])
    report = dsguard.scan(corpus / "lists/datumaro/imagenet_txt_dataset")
    assert found(report, "error") == [("file-missing", 2), ("file-missing", 3)]


def test_in_object_storage(folder, bucket):
    put(folder.parent / "l.txt", CLEAN + "gone.jpg 0\n")
    url = bucket.upload(folder.parent, "set")
    result = dsguard.shard(f"{url}/l.txt", output=f"{bucket.url}/out", drop_bad=True)
    assert [(entry.record, entry.rule) for entry in result.dropped] == [(4, "file-missing")]
    assert dsguard.verify(f"{bucket.url}/out", against=f"{url}/l.txt").ok
