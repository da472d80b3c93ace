"""One made-up table, in the shapes in which real programs export it."""

import io
import json
import random
import sys
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from iobt_edge.protocol import Refusal

_rng = random.Random(0)
START = datetime(2025, 3, 14, 22, tzinfo=UTC)
ROWS = [
    {
        "n": n + 1,
        "t": START + timedelta(minutes=5 * n),
        "a": round(_rng.uniform(18, 25), 2),
        "b": round(_rng.uniform(900, 1100), 1),
        "label": ("idle", "busy")[n // 5 % 2],
    }
    for n in range(30)
]
for _row in ROWS:
    _row |= {"unix": int(_row["t"].timestamp()), "s": 300 * (_row["n"] - 1)}
    _row |= {"iso": f"{_row['t']:%Y-%m-%d %H:%M:%S}", "z": f"{_row['t']:%Y-%m-%dT%H:%M:%SZ}"}
    _row |= {"berlin": _row["t"] + timedelta(hours=1), "ac": str(_row["a"]).replace(".", ",")}
    _row |= {"bc": f"{_row['b']:,}".translate(str.maketrans(",.", ".,"))}


def lines(*templates, rows=ROWS):
    """All rows in the first template, then all in the second, and so on."""
    return "".join(f"{template.format(**row)}\n" for template in templates for row in rows)


HEADER, ROW = "time,a,b,label\n", "{iso},{a},{b},{label}"
PLAIN = HEADER + lines(ROW)
FLUX = "#group,false,false,true\n#datatype,string,long,dateTime:RFC3339\n#default,_result,,\n"


def workbook(**sheets):
    def cell(text):
        is_number = text.replace(".", "").isdecimal()
        return (
            f"<c><v>{text}</v></c>" if is_number else f'<c t="inlineStr"><is><t>{text}</t></is></c>'
        )

    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        listed = "".join(f'<sheet name="{name}" sheetId="1" r:id="{name}"/>' for name in sheets)
        links = "".join(
            f'<Relationship Id="{name}" Type="{kind}/worksheet" Target="worksheets/{name}.xml"/>'
            for name in sheets
        )
        link = f'<Relationship Id="a" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, text in sheets.items():
            rows = "".join(
                f"<row>{''.join(map(cell, row.split(',')))}</row>" for row in text.splitlines()
            )
            book.writestr(
                f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
            )
    return content.getvalue()


def as_parquet():
    table = pa.Table.from_pylist(
        [{key: row[key] for key in ("a", "b", "label", "t")} for row in ROWS]
    )
    parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()


EXPORTS = {
    "Campbell TOA5": '"TOA5","Mast","CR1000","1234","Std.32","CPU:mast.CR1","5678","Table1"\n'
    '"TIMESTAMP","RECORD","a","b","label"\n"TS","RN","degC","hPa",""\n"","","Avg","Smp","Smp"\n'
    + lines('"{iso}",{n},{a},{b},"{label}"'),
    "HOBO": '"Plot Title: 1234"\n"#","Date Time, GMT+01:00","Temp, °C (LGR S/N: 1)","Pres, hPa",'
    '"label","Stopped (LGR S/N: 1)"\n'
    + lines("{n},{berlin:%m/%d/%y %I:%M:%S %p},{a},{b},{label},")[:-1]
    + "Logged\n",
    "ThingSpeak": "created_at,entry_id,field1,field2,label,latitude,status\n"
    + lines("{iso} UTC,{n},{a},{b},{label},,"),
    "Sensor Logger": "time,seconds_elapsed,a,b,label\n"
    + lines("{unix}000000000,{s},{a},{b},{label}"),
    "Grafana": 'sep=,\n"Time","a","b","label"\n' + lines("{iso},{a} °C,{b} hPa,{label}"),
    "Grafana, as rows": "Series;Time;Value\n"
    + lines("a;{z};{a}", "b;{z};{b}", "label;{z};{label}"),
    "Home Assistant": "entity_id,state,last_changed\n"
    + lines("sensor.a,{a},{z}", "sensor.b,{b},{z}", "input_select.label,{label},{z}"),
    "InfluxDB 1": "name,tags,time,a,b,label\n" + lines("hall,,{unix}000000000,{a},{b},{label}"),
    "InfluxDB 2": f"{FLUX},result,table,_start,_time,_value,_field,_measurement\n"
    + lines(",,0,2025-03-01T00:00:00Z,{z},{a},a,hall", ",,1,2025-03-01T00:00:00Z,{z},{b},b,hall")
    + f"\n{FLUX},result,table,_start,_time,_value,_field,_measurement,user\n"
    + lines(",,2,2025-03-01T00:00:00Z,{z},{label},label,notes,kim"),
    "PI": "Tag,Timestamp,Value,Status,Units\n"
    + lines(
        "TI101.PV,{t:%d-%b-%y %H:%M:%S},{a},Good,degC",
        "PI102.PV,{t:%d-%b-%y %H:%M:%S},{b},Good,hPa",
        "label,{t:%d-%b-%y %H:%M:%S},{label},Good,",
    ),
    "WinCC": '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n'
    + lines(
        '"a";"{t:%d.%m.%Y %H:%M:%S}";{ac};1;4573{s:05},5\n'
        '"b";"{t:%d.%m.%Y %H:%M:%S}";{bc};1;4573{s:05},5\n'
        '"label";"{t:%d.%m.%Y %H:%M:%S}";{label};1;4573{s:05},5'
    ),
    "numbered tags": "time,nr,x,label\n" + lines("{iso},1,{a},{label}\n{iso},2,{b},{label}"),
    "a row for each device": "ts,device,x,label\n"
    + lines("{unix},d1,{a},{label}", "{unix},d2,{b},"),
    "machines in turn": "time,machine_id,x,label\n" + lines("{iso},m1,{a},{label}\n{iso},m2,{b},"),
    "LabVIEW": "LabVIEW Measurement\t\nX_Dimension\tTime\tTime\t\n***End_of_Header***\n"
    + "X_Value\ta\tb\tlabel\n"
    + lines("{unix}\t{a}\t{b}\t{label}"),
    "USGS": "# Provisional data, subject to revision\nsite_no\tdatetime\ta\tb\tlabel\n"
    + "15s\t20d\t14n\t14n\t10s\n"
    + lines("0164\t{iso}\t{a}\t{b}\t{label}"),
    "Node-RED": lines(
        '{{"topic":"a","payload":{a},"_msgid":"f{n}e","timestamp":{unix}000}}\n'
        '{{"topic":"b","payload":{b},"_msgid":"e{n}f","timestamp":{unix}000}}\n'
        '{{"topic":"label","payload":"{label}","_msgid":"d{n}d","timestamp":{unix}000}}'
    ),
    "JSON lines, cut": lines('{{"at":"{z}","s":{{"a":{a},"b":{b}}},"label":"{label}"}}')
    + '{"at":"20',
    "JSON array": json.dumps([{k: r[k] for k in ("z", "a", "b", "label")} for r in ROWS], indent=1),
    "JavaScript dates": HEADER
    + lines("{berlin:%a %b %d %Y %H:%M:%S} GMT+0100 (Central European Time),{a},{b},{label}"),
    "R write.csv": '"","time","a","b","label"\n' + lines('"{n}",{iso},{a},{b},"{label}"'),
    "R write.table": '"time" "a" "b" "label"\n' + lines('"{n}" "{iso}" {a} {b} "{label}"'),
    "pandas, saved twice": ",Unnamed: 0,when,a,b,label\n"
    + lines("{n},{n},{iso}+00:00,{a},{b},{label}"),
    "pandas, indexed by time": PLAIN.removeprefix("time"),
    "NumPy": "# time a b label\n" + lines("{unix:.9e} {a:e} {b:e} {label}"),
    "spaces": "time a b label\n" + lines("{iso} {a} {b} {label}"),
    "spaces, date and time": "date time a b label\n" + lines("{iso} {a} {b} {label}"),
    "aligned": "Log time             Air temp   Air pressure   label\n"
    + lines("{iso}  {a:8}  {b:13}   {label}"),
    "German Excel": (
        "Messung Küche;;;;\nDatum;Uhrzeit;Außen [°C];Druck;label\n"
        + lines("{t:%d.%m.%Y};{t:%H:%M};{ac};{bc};{label}")
        + "Summe;;645,2;30.012,5;\n"
    ).encode("cp1252"),
    "French Excel": (
        "Horodatage;Température;Pression;label\n"
        + lines("{t:%d/%m/%Y %Hh%M};{ac};{bc};{label}").replace(".", "\N{NO-BREAK SPACE}")
    ).encode("cp1252"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "dotted clock": "Date;Time;a;b;label;;\n" + lines("{t:%d/%m/%Y;%H.%M.%S};{ac};{bc};{label};;"),
    "dotted clock first": "Time;Date;a;b;label\n" + lines("{t:%H.%M.%S;%d.%m.%Y};{a};{b};{label}"),
    "tags as decimals": "time,tag,value,label\n" + lines("{iso},1.0,{a},{label}", "{iso},2.0,{b},"),
    "date in parts": "No,year,month,day,hour,minute,a,b,label\n"
    + lines("{n},{t.year},{t.month},{t.day},{t.hour},{t.minute},{a},{b},{label}"),
    "compact time": HEADER + lines("{t:%Y%m%d%H%M},{a},{b},{label}"),
    "zone name": HEADER + lines("{berlin:%Y-%m-%d %H:%M} CET,{a},{b},{label}"),
    "region": HEADER + lines("{berlin:%Y-%m-%d %H:%M} Europe/Berlin,{a},{b},{label}"),
    "group names and units": ",Hall,Hall,\n" + HEADER + "-,°C,hPa,-\n" + lines(ROW),
    "joined files": "".join(
        f"Logger 7\n{HEADER}{lines(ROW, rows=r)}" for r in (ROWS[:9], ROWS[9:])
    ),
    "totals": PLAIN + "\nTotal,645.2,30012.5,\nAverage,21.5,1000.4,\n,1,2,\nEnd of report\n",
    "cut in a quote": PLAIN + '"2025-03-15 00:3',
    "newest first": HEADER + lines(ROW, rows=ROWS[::-1]),
    "a late row": HEADER + lines(ROW, rows=[*ROWS[:5], *ROWS[6:9], ROWS[5], *ROWS[9:]]),
    "duplicate names": PLAIN.replace("a,b", "a,a", 1),
    "second clocks": "time,ts,running,local,a,b,label\n"
    + lines("{iso},{unix},{s},{berlin},{a},{b},{label}"),
    "serial numbers": "time,Serial No,part,site,a,b,label\n"
    + lines("{iso},4711,AB{s}X,York,{a},{b},{label}"),
    "remarks, where there are some": "time,a,b,label,what I saw\n"
    + lines(ROW, rows=ROWS[:27])
    + lines(ROW + ",changed filter {n}", rows=ROWS[27:]),
    "workbook": workbook(Notes="Exported by Kim\nSee the next sheet", Data=PLAIN),
    "date, hour and minute": "Date,Hour,Min,a,b,label\n"
    + lines("{t:%d/%m/%Y},{t.hour},{t.minute},{a},{b},{label}"),
    "NDBC": "#YY MM DD hh mm a b label\n" + lines("{t:%Y %m %d %H %M} {a} {b} {label}"),
    "French clock": "Date;Heure;a;b;label\n" + lines("{t:%d/%m/%Y;%Hh%M};{ac};{bc};{label}"),
    "Adafruit IO": "id,value,feed_id,created_at,label\n"
    + lines("0F{n}A,{a},11,{iso} UTC,{label}\n0F{n}B,{b},12,{iso} UTC,"),
    "LabVIEW, with comments": "X_Dimension\tTime\tTime\tTime\t\n***End_of_Header***\t\t\t\t\n"
    + "X_Value\ta\tb\tlabel\tComment\n"
    + lines("{unix}\t{a}\t{b}\t{label}"),
    "Tinytag": ",Time,1,2,label\nS/N,,712345,712345,\nProperty,,Temperature,Pressure,\n"
    + lines("{n},{iso},{a} °C,{b} hPa,{label}"),
    "WinCC, stopped": '"VarName";"TimeString";"VarValue"\n'
    + lines('"a";"{iso}";{ac}\n"b";"{iso}";{bc}\n"label";"{iso}";{label}')
    + '"$RT_OFF$";"2025-03-15 01:00:00";0\n"$RT_COUNT$";92;\n',
    "a closing line": PLAIN + "Exported by Logger 2.1 on 2025-03-16,,,\n",
    "Parquet": as_parquet(),
}


@pytest.mark.parametrize("shape", EXPORTS)
def test_an_export_gives_the_frames_of_the_plain_table(read, shape):
    times, values, labels = read(EXPORTS[shape])
    assert values.tolist() == [[row["a"], row["b"]] for row in ROWS], read.said
    assert times.tolist() == [row["unix"] for row in ROWS]
    assert labels == [row["label"] for row in ROWS]


@pytest.mark.parametrize(
    ("shape", "features"),
    [
        ("Home Assistant", ("a", "b")),
        ("InfluxDB 2", ("hall.a", "hall.b")),
        ("PI", ("TI101.PV", "PI102.PV")),
        ("duplicate names", ("a", "a_2")),
        ("German Excel", ("Außen [°C]", "Druck")),
        ("JSON lines, cut", ("s.a", "s.b")),
    ],
)
def test_features_are_named_after_the_export(read, shape, features):
    read(EXPORTS[shape])
    assert read.recording.features == features


def test_the_summary_says_what_was_taken_and_left_out(read):
    read(EXPORTS["Campbell TOA5"].replace(f",{ROWS[3]['a']},", ',"NAN",'))
    assert read.said.splitlines() == [
        "Read 30 rows",
        "  Time: TIMESTAMP",
        "  Label: label",
        "  Sensors: a, b",
        "  Left out: line 1 (text above the header), line 3 (units), RECORD (a row counter)",
        "  Missing cells: 1 (1 of 'NAN' in a)",
    ]


def test_entities_are_sensors_but_a_sensor_may_be_called_light(read):
    read("time,sensor.a,sensor.b,light.a\n0,1,2,on\n")
    assert read.recording.features == ("a", "b", "light_a")
    read("time,light.lux,climate.temp\n0,1,2\n")
    assert read.recording.features == ("light.lux", "climate.temp")


def test_a_value_of_bad_quality_is_missing(read):
    values = read("Tag,Time,Value,Quality\na,0,1,Good\na,1,0,Bad\na,2,3,Good\n").values
    np.testing.assert_array_equal(values, [[1], [np.nan], [3]])


def test_series_under_an_unknown_name_are_not_shuffled_together(read):
    content = "time,spot,x\n" + lines("{iso},7.1,{a}", "{iso},7.2,{b}")
    with pytest.raises(Refusal, match="--series"):
        read(content)
    assert read(content, series=["spot"]).values.tolist() == [[r["a"], r["b"]] for r in ROWS]


def test_flags_choose_the_sheet_and_the_encoding(read):
    assert read(workbook(One=PLAIN, Two="x\n5\n"), sheet="Two").values.tolist() == [[5]]
    read("время,жар\n1,2\n".encode("cp1251"), encoding="cp1251", time=["время"])
    assert read.recording.features == ("жар",)


@pytest.mark.parametrize(
    ("shape", "library"), [("workbook", "python_calamine"), ("Parquet", "pyarrow")]
)
def test_a_missing_library_is_named_with_its_extra(read, monkeypatch, shape, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(Refusal, match=rf"needs {library}.*\[files\]"):
        read(EXPORTS[shape])


def test_names_that_take_turns_beside_a_value_are_series(read):
    read("time,probe,value\n" + lines("{unix},inlet,{a}\n{unix}.5,outlet,{b}"))
    assert read.recording.features == ("inlet", "outlet")


def test_readings_under_the_name_of_a_key_are_not_series(read):
    read("time,sensor,state\n" + lines("{iso},{b:.0f},1"))
    assert read.recording.features == ("sensor", "state")


def test_an_automation_in_the_history_is_no_sensor(read):
    read(EXPORTS["Home Assistant"] + lines("automation.fan,on,{z}"))
    assert read.recording.features == ("a", "b")
