"""Label files as people save them give the same names as a clean one."""

import zipfile
from pathlib import Path

import pytest
from PIL import Image

from armrt import InputError
from armrt.vision.labels import class_names
from support.command_line import armrt, color_classifier, detector, refusal, saved


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(text, classes, name="labels.txt"):
    names = class_names(Path(saved(name, text.encode())), classes)
    return [names.get(number, str(number)) for number in range(max(names) + 1)]


@pytest.mark.parametrize("classes", [3, None])
@pytest.mark.parametrize(
    "text",
    [
        "red fox\ncafé\n7 up",
        "\ufeffred fox\r\ncafé\r\n7 up\r\n\r\n \r\n",
        "\nred fox \r\tcafé\r7 up\r",
        "0 red fox\n1 café\n2 7 up\n",
        "\ufeff0:red fox\r\n1: café\r\n\r\n2 : 7 up\r\n",
        "0,red fox\n1,café\n2,7 up\n",
        "  1\tred fox\n  2\tcafé\n  3\t7 up\n",
        "1. red fox\n2. café\n3. 7 up\n",
        "1 café\n2 7 up\n0 red fox",
        "# three things\nred fox\n# drinks\ncafé\n7 up\n// the end",
        "Labels\n\nred fox\ncafé\n7 up",
        "class_name\nunlabeled\nred fox\ncafé\n7 up",
        "Things that I trained on\n0 red fox\n1 café\n2 7 up",
        "id\tname\n0\tred fox\n1\tcafé\n2\t7 up",
        "name|id\n7 up|3\ncafé|2\nred fox|1",
    ],
)
def test_ordinary_files(text, classes):
    assert labels(text, classes) == ["red fox", "café", "7 up"]


@pytest.mark.parametrize(
    ("text", "classes", "names"),
    [
        ("0 cat\n2 dog", None, ["cat", "1", "dog"]),
        ("cat\n\ndog", 3, ["cat", "1", "dog"]),
        ("cat\n\ndog", 2, ["cat", "dog"]),
        ("1 cat\n2 dog", 3, ["0", "cat", "dog"]),
        ("1 euro\n2 euro\n5 euro", 3, ["1 euro", "2 euro", "5 euro"]),
        ("30 mph\n50 mph", None, ["30 mph", "50 mph"]),
        ("1\n0", 2, ["1", "0"]),
        ("#\n$\n%", 3, ["#", "$", "%"]),
        ("#pets\ncat\ndog", 2, ["cat", "dog"]),
        ("name\ndate", 2, ["name", "date"]),
        ("name\ncat\ndog", 2, ["cat", "dog"]),
        ("COCO classes (2017)\ncat\ndog", 2, ["cat", "dog"]),
        ("none\n1 finger\n2 fingers", 3, ["none", "1 finger", "2 fingers"]),
        ("Pets, 2024\n\nlabel\ncat\ndog", 2, ["cat", "dog"]),
        ("dummy\ncat\ndog", 2, ["cat", "dog"]),
        ("cat\ndog\nbackground", 2, ["cat", "dog"]),
    ],
)
def test_gaps_and_numbers_that_are_names(text, classes, names):
    assert labels(text, classes) == names


@pytest.mark.parametrize("text", ["???\ncat\n???\ndog", "0 __background__\n1 cat\n2 ???\n3 dog"])
def test_a_background_counts_only_if_the_model_scores_it(text):
    assert labels(text, None) == labels(text, 3) == labels(text, 4)[1:] == ["cat", "???", "dog"]


@pytest.mark.parametrize("classes", [2, None])
@pytest.mark.parametrize(
    "text",
    [
        '"fox, red"\r\ncafé',
        "0,fox, red\n1,café",
        '"0","fox, red",\n,,\n"1","café",\n',
        'index,mid,display_name\n0,/m/09x0r,"fox, red"\n1,/m/0ytgt,café',
        'Label,Count\n"fox, red",7\ncafé,9',
        'id,category\n0,"fox, red"\n1,café',
        'Exported classes,\n,\nname,label\ncafé,1\n"fox, red",0',
        'id,name\n0,"fox,\nred"\n1,café',
        'café,1\n"fox, red",0',
        "0\tfox, red\n1\tcafé",
        "\ufeffid;name\r\n1;fox, red\r\n2;café",
    ],
)
def test_spreadsheets(text, classes):
    assert labels(text, classes, "labels.csv") == ["fox, red", "café"]


@pytest.mark.parametrize(
    "text",
    [
        '[\n"fox, red",\n"caf\\u00e9"]',
        '{"1": "café", "0": "fox, red"}',
        '{"depth": 4, "id2label": {"0": "fox, red", "1": "café"}}',
    ],
)
def test_json(text):
    assert labels(text, 2, "labels.json") == ["fox, red", "café"]


@pytest.mark.parametrize(("text", "message"), [("[", "not valid JSON"), ('{"cat": [0]}', "a list of names")])
def test_other_json_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        labels(text, 1, "labels.json")


def test_a_label_map_is_not_read_as_lines():
    with pytest.raises(InputError, match=r"not read from \.pbtxt files"):
        labels('item {\n  id: 1\n  name: "cat"\n}', None, "map.pbtxt")


def test_a_detectors_labels_are_counted_against_its_own():
    Image.new("RGB", (8, 8)).save("a.png")
    with zipfile.ZipFile(detector(), "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\nhorse")
    line = refusal("run", "detector", "a.png", "--labels", saved("pets.txt", b"cat\ndog"))
    assert "pets.txt: there are 2 labels, but the model has 3 classes" in line
    assert "dog" in armrt("run", "detector", "a.png", "--labels", saved("pets.txt", b"name\ncat\ndog\nfox")).out


def test_a_classifiers_own_labels_that_do_not_fit_cost_only_the_names():
    Image.new("RGB", (8, 8), "red").save("a.png")
    outcome = armrt("run", color_classifier(b"red\ngreen"), "a.png", "--top", 1)
    assert (outcome.status, outcome.out) == (0, "a.png\n  1.000  0\n")
    assert "warning: numbers are shown in place of the model's own labels: there are 2 labels" in outcome.err


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"a\nb", "2 labels, but the model has 3"), (b"\n", "no labels"), ("a\nb\nc".encode("utf-16"), "as UTF-8")],
)
def test_a_file_that_does_not_fit_is_refused_by_name(data, cause):
    Image.new("RGB", (8, 8)).save("a.png")
    line = refusal("run", color_classifier(), "a.png", "--labels", saved("names.txt", data))
    assert "names.txt: " in line
    assert cause in line


@pytest.mark.parametrize("text", ["id,name\n1.0,dog\n0.0,cat", "1.0\tdog\n0.0\tcat", "dog;1.0\ncat;0.0"])
def test_numbers_that_were_saved_as_floats(text):
    assert labels(text, 2, "labels.csv") == ["cat", "dog"]


def test_names_that_look_like_floats_stay_as_they_are():
    assert labels("id,name\n0,1.0\n1,2.0", 2, "labels.csv") == labels("1.0\n2.0", 2, "labels.csv") == ["1.0", "2.0"]
