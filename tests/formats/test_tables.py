"""Workbooks, Parquet, encodings, and tables with a token in each row."""

import datetime
import json
import re
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_helpers import parse_utterance
from file_helpers import write_files
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from c2c_jax import read, write

pytestmark = pytest.mark.usefixtures("in_empty_directory")

ORIGINALS = [parse_utterance("to [la paz](city)"), parse_utterance("hi [Bo](name) -")]
NEW = parse_utterance("[Al](name) ,")
# The text of a file, with what extending it adds between « and ».
TOKEN_TABLES = {
    "kaggle.csv": "Sentence #,Word,POS,Tag\nSentence: 1,to,IN,O\n,la,NN,B-city\n,paz,NN,I-city\n"
    'Sentence: 2,hi,UH,O\n,Bo,NN,B-name\n,-,:,O\n«Sentence: 3,Al,,B-name\n,",",,O\n»',
    "simpletransformers.csv": ",sentence_id,words,labels\n0,0,to,O\n1,0,la,B-city\n2,0,paz,I-city\n"
    '3,1,hi,O\n4,1,Bo,B-name\n5,1,-,O\n«,2,Al,B-name\n,2,",",O\n»',
    "blank-rows.csv": "token;tag\nto;O\nla;B-city\npaz;I-city\n;\nhi;O\nBo;B-name\n-;O\n"
    "«\nAl;B-name\n,;O\n»",
    "token-index.tsv": "id\tword\tslot\n1\tto\tO\n2\tla\tB-city\n3\tpaz\tI-city\n1\thi\tO\n"
    "2\tBo\tB-name\n3\t-\tO\n«1\tAl\tB-name\n2\t,\tO\n»",
    "bare.csv": "sentence,token,label\ns1,to,O\ns1,la,city\ns1,paz,city\ns2,hi,O\ns2,Bo,name\n"
    's2,-,O\n«s3,Al,name\ns3,",",O\n»',
    "no-header.conll": "7 to O\n7 la B-city\n7 paz I-city\n8 hi O\n8 Bo B-name\n8 - O\n"
    "«9 Al B-name\n9 , O\n»",
    "predictions.csv": "id,token,pred,gold\n1,to,B-city,O\n1,la,B-city,B-city\n1,paz,O,I-city\n"
    '2,hi,O,O\n2,Bo,B-name,B-name\n2,-,O,O\n«3,Al,,B-name\n3,",",,O\n»',
    "numpy.csv": "tokens,tags\n['to' 'la' 'paz'],['O' 'B-city' 'I-city']\n\"['hi' 'Bo'\n '-']\","
    "['O' 'B-name' 'O']\n«\"['Al' ',']\",['B-name' 'O']\n»",
}


@pytest.mark.parametrize("name", TOKEN_TABLES)
def test_a_table_is_extended_in_its_own_layout(name):
    corpus = read(write_files({name: re.sub("(?s)«.*»", "", TOKEN_TABLES[name])}))
    assert list(corpus) == ORIGINALS
    write(corpus + [NEW], f"new-{name}")
    assert Path(f"new-{name}").read_text() == re.sub("[«»]", "", TOKEN_TABLES[name])
    assert list(read(f"new-{name}")) == [*ORIGINALS, NEW]


def test_a_broken_token_row_invalidates_its_whole_utterance():
    table = "id,token,tag\n1,hi,O\n1,,,O\n1,Bo,B-x\n2,to,O\n2,Al,B-x\n1,go,O\n1,on,O\n"
    corpus = read(write_files({"a.csv": table + "1,and,O\n" * 4}))
    assert [u.tokens[0] for u in corpus] == ["to", "go"]
    assert [row.line for row in corpus.document.invalid_rows] == [3]
    write(corpus + [NEW, NEW], "b.csv")
    assert list(read("b.csv")) == [*corpus, NEW, NEW]


def test_numpy_integers_and_scalars_are_lists():
    table = 'tokens,tags\n"[np.str_(\'to\'), np.str_(""Bo\'s"")]",[ 0  1]\n[\'hi\'],[0]\n'
    corpus = read(write_files({"a.csv": table, "labels.txt": "O\nB-name\n"}))
    assert list(corpus) == [parse_utterance("to [Bo's](name)"), parse_utterance("hi")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "quiero ir a [Málaga](city) mañana"),
        ("cp1252", "je vais à [Genève](city) très tôt"),
        ("cp1252", "vou para [São Paulo](city) amanhã"),
        ("cp1252", "pay [£5](amount) today"),
        ("cp1250", "chci jet do [Plzně](city) příští úterý"),
        ("cp1254", "yarın [Muğla](city) için uçuş"),
        ("mac_roman", "ich möchte früh nach [Köln](city)"),
        ("cp1251", "хочу поехать в [Москву](city) завтра вечером"),
        ("cp932", "明日[東京](city)へ行きたいです"),
        ("utf_16_be", "\ufeffto [Łódź](city)"),
    ],
)
def test_a_file_keeps_its_encoding(encoding, text, caplog):
    mark, text = text[: text.count("\ufeff")], text.lstrip("\ufeff")
    table = f"{mark}text,intent\r\n{text},a\r\n"
    corpus = read(write_files({"a.csv": table.encode(encoding)}))
    assert list(corpus) == list(read(write_files({"utf-8.csv": table})))
    assert (f"as {encoding}, which gives" in caplog.text) == (not mark)
    write(corpus + [parse_utterance("hi", "a"), parse_utterance("🚲", "a")], "b.csv")
    expected = table + "hi,a\r\n" + ("🚲,a\r\n" if mark else "")
    assert Path("b.csv").read_bytes() == expected.encode(encoding)


def test_a_workbook_keeps_its_other_sheets_and_its_formatting():
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "=1+1"
    for title, rows in {
        "Test": [(3, "no", "a")],
        "Train": [(1, "to [Bo](x)", "a"), (2, 7, "b")],
    }.items():
        sheet = workbook.create_sheet(title)
        for row in (["Our phrases"], ["Id", "Utterance", "Intent"], *rows):
            sheet.append(row)
    sheet["B4"].font, sheet["B9"].font = Font(italic=True), Font(bold=True)
    sheet.column_dimensions["B"].width = 60
    sheet.add_table(Table(displayName="phrases", ref="A2:C4"))
    workbook.save("a.xlsx")
    corpus = read("a.xlsx")
    assert list(corpus) == [parse_utterance("to [Bo](x)", "a"), parse_utterance("7", "b")]
    write(corpus + [parse_utterance("= [Al](x)", "a")], "b.xlsx")
    written = openpyxl.load_workbook("b.xlsx")
    sheet = written["Train"]
    assert [(c.value, c.data_type) for c in sheet[5]] == [(4, "n"), ("= [Al](x)", "s"), ("a", "s")]
    assert sheet["B5"].font.italic
    assert (sheet.column_dimensions["B"].width, sheet.tables["phrases"].ref) == (60, "A2:C5")
    assert written.worksheets[0]["A1"].value == "=1+1"


def test_parquet_keeps_its_schema_and_label_names():
    features = {"ner_tags": {"feature": {"names": ["O", "B-x"]}}, "label": {"names": ["a", "b"]}}
    columns = {
        "tokens": [["to", "Bo"]],
        "ner_tags": pa.array([[0, 1]], pa.list_(pa.int8())),
        "label": [1],
        "created": [datetime.date(2020, 1, 2)],
    }
    table = pa.table(
        columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(table, "a.parquet")
    corpus = read("a.parquet")
    assert list(corpus) == [parse_utterance("to [Bo](x)", "b")]
    assert (
        write(corpus + [parse_utterance("[Al](x)", "a"), parse_utterance("hi", "c")], "b.parquet")
        == 2
    )
    written = pq.read_table("b.parquet")
    assert written.schema.equals(pq.read_schema("a.parquet"), check_metadata=True)
    new_row = {"tokens": ["Al"], "ner_tags": [1], "label": 0, "created": None}
    assert written.to_pylist() == [*table.to_pylist(), new_row]
