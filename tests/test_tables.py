"""Tables as people and spreadsheets save them."""

import numpy as np
import pytest
from osgeo import gdal, ogr
from support import text_file

from landsight.core.blocks.dissimilarity import read_dissimilarities
from landsight.core.errors import LandsightError
from landsight.core.labels.classmap import LEFT_OUT, read_class_map

CLASS_MAP = [
    ["code", "class", "name", "colour"],
    ["310", "1", "활엽수림", "#ff0000"],
    ["침엽수", "2", "침엽수림", ""],
    ["330", "", "", ""],
    ["*", "3.0", "기타", "0 0 0"],
]
DISSIMILARITIES = [
    ["", "기와", "슬레이트", "grass"],
    ["기와", "-", "0.1", ""],
    ["슬레이트", "", "-", "0.85"],
    ["grass", "", "", "-"],
]


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def workbook(name, rows):
    """Writes a spreadsheet in which the table is on the second sheet, below a title."""
    sheets = {"Notes": [["About this table", "", "", ""]], "Table": [["A title", "", "", ""], *rows]}
    driver = name.split(".")[1].upper()
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        dataset = ogr.GetDriverByName(driver).CreateDataSource(name)
        for title, content in sheets.items():
            layer = dataset.CreateLayer(title)
            for index in range(4):
                layer.CreateField(ogr.FieldDefn(f"Field{index + 1}"))
            for row in content:
                feature = ogr.Feature(layer.GetLayerDefn())
                for index, cell in enumerate(row):
                    feature[index] = cell or None
                layer.CreateFeature(feature)
        dataset.Close()
    return name


# Each way of saving takes the rows, writes a file and returns its path.
SAVED_AS = {
    "clean": lambda rows: text_file("t.csv", joined(rows)),
    "semicolons and decimal commas": lambda rows: text_file("t.csv", joined(rows, ";").replace(".", ",")),
    "BOM and CRLF": lambda rows: text_file("t.csv", joined(rows, end="\r\n"), "utf-8-sig"),
    "CP949": lambda rows: text_file("t.csv", joined(rows), "cp949"),
    "UTF-16 with tabs": lambda rows: text_file("t.txt", joined(rows, "\t"), "utf-16"),
    "title and empty rows": lambda rows: text_file(
        "t.csv", "Table 1; our classes, 2026\n\n" + joined(rows, end="\n,,,\n")
    ),
    "upper case and spaces": lambda rows: text_file("t.csv", joined(rows, " , ").upper()),
    "empty first column": lambda rows: text_file("t.csv", joined([["", *row] for row in rows])),
    "xlsx": lambda rows: workbook("t.xlsx", rows),
    "ods": lambda rows: workbook("t.ods", rows),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_class_map(way):
    table = read_class_map(SAVED_AS[way](CLASS_MAP))
    assert table.classes == {310: 1, "침엽수": 2, 330: LEFT_OUT}
    assert table.others == 3
    assert [(entry.name, entry.colour) for entry in table.legend.values()] == [
        ("활엽수림", "#ff0000"),
        ("침엽수림", ""),
        ("기타", "#000000"),
    ]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Fuë Fömé-Reçdélâ", "utf-8"), ("Äcker und Grünland", "cp1252"), ("논", "cp949")]
)
def test_a_few_odd_letters_keep_their_spelling(name, encoding):
    assert read_class_map(text_file("t.csv", f"code,class,name\n1,1,{name}", encoding)).legend[1].name == name


@pytest.mark.parametrize("way", SAVED_AS)
def test_dissimilarities(way):
    table = read_dissimilarities(SAVED_AS[way](DISSIMILARITIES))
    assert [heading.lower() for heading in table.headings] == ["grass", "기와", "슬레이트"]
    assert table.matrix.tolist() == [[0, 1, 0.85], [1, 0, 0.1], [0.85, 0.1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "class,1,2,3\n1,0,0.2,0.5\n2,0.2,0,1\n3,0.5,1,0",
        ",3,1,2\n2,,0.2,-\n3,-,0.5,\n1,,-,",
        ",1,2,3\n1,-\n2,0.2,-\n3,0.5,1,-",
        ",2,3\n1,0.2,0.5\n2,,1",
        "1,2,class,3,remarks\n-,0.2,1,0.5,checked\n,-,2,1,\n,,3,-,",
        "1,2,3\n1,0,0.2,0.5\n2,0.2,0,1\n3,0.5,1,0\nSource: ours",
    ],
)
def test_square_shuffled_lower_trimmed_and_cornerless_tables(text):
    table = read_dissimilarities(text_file("t.csv", text))
    assert np.array_equal(table.matrix, [[0, 0.2, 0.5], [0.2, 0, 1], [0.5, 1, 0]])


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_class_map, "from,to\n1,2", "headings 'code' and 'class'"),
        (read_class_map, "code,class\n1,2\n01,3", "line 3.*two different classes"),
        (read_class_map, "code,class\n1,forest", "line 2.*'forest' is not a whole number"),
        (read_class_map, "code,class,colour\n1,2,reddish", "'reddish' is not a colour"),
        (read_class_map, "", "headings"),
        (read_class_map, "code;class\n12.000;1", "thousands or decimals"),
        (read_dissimilarities, ",a,b\na,-,0.2\nb,0.3,-", "line 3.*0.3 here, and 0.2"),
        (read_dissimilarities, ",a,b\na,-,20\nb,,-", "from 0 to 1"),
        (read_dissimilarities, ",a,b\na,1,0.2\nb,0.2,1", "similarities"),
        (read_dissimilarities, ",a,b\na,-,0,2\nb,,-", "decimals with a point"),
        (read_dissimilarities, ",a,bb,c\na,-,1,1\nb,,,1\nc,,,-", "Spell each class the same"),
        (read_dissimilarities, "code,class\n1,2", "not a table of dissimilarities"),
    ],
)
def test_faulty_tables_name_the_cause(reader, text, message):
    with pytest.raises(LandsightError, match=message):
        reader(text_file("t.csv", text))
