"""The rules behind real exports, on layouts that differ from them in names and details.

In a table, `|` ends a line and @N is the time N minutes into 2026. A result gives each series as
`station channel unit: minute=value ...`.
"""

import gzip
import re
from datetime import UTC, datetime

import pytest

from monitor.config.root import Config
from monitor.files.recordings import Recordings
from monitor.records import Sample, UserError
from tests.support.decoding import T0


@pytest.fixture
def read(tmp_path):
    def read(text, **config):
        def spell(match):
            return f"{datetime.fromtimestamp(T0 + 60 * int(match[1]), UTC):%F %R}"

        path, series = tmp_path / "f.csv", {}
        path.write_text(re.sub(r"@(\d+)", spell, text).replace("|", "\n"), "utf-8")
        for _, sample in Recordings([path], Config(**config)):
            units = sample.units or [None] * len(sample.values)
            for channel, value, unit in zip(sample.channels, sample.values, units, strict=True):
                name = " ".join(filter(None, (sample.station, channel, unit)))
                series.setdefault(name, []).append(f"{(sample.time - T0) / 60:g}={value:g}")
        return "; ".join(f"{name}: {' '.join(series[name])}" for name in sorted(series))

    return read


SERIES = {
    "time,Foo,value|@0,a,1|@0,b,2": "f a: 0=1; f b: 0=2",
    "time,Foo,value|@0,a,1|@1,b,2|@2,a,3|@3,b,4": "f a: 0=1 2=3; f b: 1=2 3=4",
    "time,Foo,value|@0,a,1|@5,a,2|@9,a,3|@1,b,4|@2,b,5": "f a: 0=1 5=2 9=3; f b: 1=4 2=5",
    "entity_id,state,last_changed|a,on,@0|b,2,@9": "f a: 0=1; f b: 9=2",
    "entity_id,state,last_changed,room_temp|c,heat,@0,20|c,heat,@1,21": "f c.room_temp: 0=20 1=21",
    "time,site,a|@0,x,1|@1,y,2": "x a: 0=1; y a: 1=2",
    "time,Meter ID,a|@0,5,1|@0,6,2": "5 a: 0=1; 6 a: 0=2",
    "time,Foo,a,b|@0,x,1,2|@0,y,3,4": "f/x a: 0=1; f/x b: 0=2; f/y a: 0=3; f/y b: 0=4",
    "time,station,Foo,a|@0,s,x,1|@0,s,y,2": "s x: 0=1; s y: 0=2",
    "time,host,metric,value|@0,g,a,1|@1,h,a,2|@2,g,a,3": "g a: 0=1 2=3; h a: 1=2",
    "time,metric,core,value|@0,a,x,1|@0,a,y,2": "f a.x: 0=1; f a.y: 0=2",
    "id,value,feed_id,at|0A,1,7,@0|0B,2,8,@1|0C,3,7,@2|0D,4,8,@3": "f 7: 0=1 2=3; f 8: 1=2 3=4",
    "time,name,value,unit|@0,a,1,°C|@0,b,2,bar": "f a °C: 0=1; f b bar: 0=2",
    "tijd,Register,Volume,Eenheid|@0,a,1,kWh": "f a kWh: 0=1",
    "time,tag,value,unit|@0,a,1,°C|@0,a,2,%": "f a (%) %: 0=2; f a °C: 0=1",
    "A Time,A Y,B Time,B Y|@0,1,@1,2|@2,3,,": "f A Y: 0=1 2=3; f B Y: 1=2",
    "time,a|@0,1|time,a|@1,2|time,b,a|@2,3,4": "f a: 0=1 1=2 2=4; f b: 2=3",
    "time,_NAME,_VALUE|@0,a,1|@1,a,2|@2,b,3|@3,a,4": "f a: 0=1 1=2 3=4; f b: 2=3",
    "time,Sensor,a|@0,1,5|@1,2,6|@2,1,7|@3,2,8": "f/1 a: 0=5 2=7; f/2 a: 1=6 3=8",
    "time,Meter No,Read Type,Read Value|@0,7,in,1|@0,7,out,2": "f in: 0=1; f out: 0=2",
    "itemid,clock,value,ns|7,1767225600,1,123456789|8,1767225600,2,234567891": "f 7: 0=1; f 8: 0=2",
    "time,device,tag,value|@0,Bad,a,1|@1,Hall,a,2|@5,Bad,a,3": "Bad a: 0=1 5=3; Hall a: 1=2",
    "time,Description,value|@0,a,1|@1,b,2|@2,a,3|@3,b,4": "f a: 0=1 2=3; f b: 1=2 3=4",
    "time,a|x|@0,1|@1,2|y|@5,3": "f x: 0=1 1=2; f y: 5=3",
    "x|time,a|@0,1|@1,2|y|time,a|@0,3|@1,4": "f/x a: 0=1 1=2; f/y a: 0=3 1=4",
    "Page 1|time,a|@0,1|@1,2|Page 2|time,a|@2,3|@9,4": "f a: 0=1 1=2 2=3 9=4",
    "Log|time,value|@0,1|@1,2|Power failed|@7,3|@8,4": "f value: 0=1 1=2 7=3 8=4",
    # A customer is the station, and outlasts its meters.
    "customer_id,meter_id,time,a|1,7,@0,5|1,7,@1,6": "1 a: 0=5 1=6",
    "Kundennummer,Zählernummer,time,a|1,7,@0,5|1,8,@1,6|2,9,@0,7": "1 a: 0=5 1=6; 2 a: 0=7",
    "customer_id,meter_id,time,a|1,7,@0,5|1,8,@0,6|2,9,@0,7": "1/7 a: 0=5; 1/8 a: 0=6; 2 a: 0=7",
    "customer_id,installation_id,time,a|1,7,@0,5|2,7,@1,6": "7 a: 0=5 1=6",
    "station,meter_id,time,a,b|s,7,@0,1,2|s,8,@1,3,4": "s a: 0=1 1=3; s b: 0=2 1=4",
    "station,meter,time,value|s,heat,@0,1|s,water,@0,2": "s heat: 0=1; s water: 0=2",
    "station,customer_id,time,a,b|s,1,@0,1,2|s,2,@0,3,": "s 1.a: 0=1; s 1.b: 0=2; s 2.a: 0=3",
    # A state of one series splits nothing.
    "time,value,mode|@0,1,eco|@1,2,boost|@2,3,eco|@3,4,boost": "f value: 0=1 1=2 2=3 3=4",
    "time,a,pump|@0,1,running|@1,2,stopped|@2,3,running|@3,4,stopped": "f a: 0=1 1=2 2=3 3=4",
    "time,a,Foo|@0,1,x|@1,2,x|@2,3,y|@3,4,x": "f a: 0=1 1=2 2=3 3=4",
    "time,a,b|@0,Bad,1|@1,Bad,2|@2,3,Bad": "f a: 2=3; f b: 0=1 1=2",
}
TIMES = {
    "Zeit (MEZ),a|@60,1": "f a: 0=1",
    "Time (UTC+05:30),a|@330,1": "f a: 0=1",
    "Time (Europe/Oslo),a|@60,1": "f a: 0=1",
    "Time zone:,Europe/Oslo||time,a|@60,1": "f a: 0=1",
    "lat,timezone|59.9,Europe/Oslo||time,a|@60,1": "f a: 0=1",
    'Time zone,"(UTC+01:00) Amsterdam, Berlin"||time,a|2026-07-01 02:00,1': "f a: 260640=1",
    "Exported @0 EST|time,a|@0,1": "f a: 0=1",
    "time,a|CET,bar|@60,1": "f a bar: 0=1",
    "time,tz_cd,a|@0,EST,1|@0,EDT,2": "f a: 240=2 300=1",
    "time,UTC offset,a|@60,60,1|@61,+01:00,2": "f a: 0=1 1=2",
    "time,a|@0 CST,1|@0 CDT,2": "f a: 300=2 360=1",
    "time,a|Thu Jan 01 01:00:00 CET 2026,1": "f a: 0=1",
    "Date,Time,a|2026-01-01,01:00:00 CET,1": "f a: 0=1",
    "Date (mm/dd/yyyy),a|01/02/2026,1": "f a: 1440=1",
    "Date (yy/mm/dd),a|26/01/02,1": "f a: 1440=1",
    "Format: dd/mm/yy|Date,a|02/01/26,1": "f a: 1440=1",
    "UTC Offset: -05:00||time,a|@0,1": "f a: 300=1",
    "MESS_DATUM,a|2026010101,1": "f a: 60=1",
    "Bis,Von,a|@15,@0,1": "f a: 0=1",
    "alku,loppu,a|@0,@15,1|@15,@30,2|@30,@45,3": "f a: 0=1 15=2 30=3",
    "Date,Start time,End time,a|2026-01-01,00:15,00:29,1": "f a: 15=1",
    "MTU (CET/CEST),a|@60 - @75,1": "f a: 0=1",
    "Date,Period,a|2026-01-01,00:15-00:30,1": "f a: 15=1",
    "local,utc,a|@60,@0,1|@120,@60,2": "f a: 0=1 60=2",
    "Year,Month,Day,Hour,a|2026,1,1,2,1": "f a: 120=1",
    "Date,Hour,a|2026-01-01,2,1": "f a: 120=1",
    "Date,Time,a|2026-01-01,1,1|2026-01-01,24,2": "f a: 60=1 1440=2",
    "station,Date,0:00,0:15,0:30,0:45,Total|x,2026-01-01,1,,3,4,8": "x value: 0=1 30=3 45=4",
    f"Date,{','.join(f'H{n}' for n in range(1, 25))}|2026-01-01,5,6": "f value: 60=5 120=6",
    f"time,{','.join(map(str, range(24)))}|@5,5,6": "f 0: 5=5; f 1: 5=6",
    "time,a|2026-01-01T00:00:00Z UTC,1": "f a: 0=1",
}
FLAGS = {
    "time,tag,value,quality|@0,a,1,192|@1,a,2,24|@2,a,3,0": "f a: 0=1",
    "time,tag,value,quality|@0,a,1,0|@1,a,0,1|@2,a,3,2147483648": "f a: 0=1",
    "time,tag,value,quality|@0,a,1,1|@1,a,,0": "f a: 0=1",
    "time,Status,Value|@0,{ok},1|@1,{down},2|@2,{alarm},3": "f Value: 0=1 2=3",
    "time,a,b,valid|@0,1,2,true|@1,3,4,false": "f a: 0=1; f b: 0=2",
    "time,a,a_quality,b,b_quality|@0,1,Good,2,Bad": "f a: 0=1",
    "time,a,Status,b,Status|@0,1,Invalid,2,OK": "f b: 0=2",
    "time,tag,value,quality,OPCQuality|@0,a,1,0,192|@1,a,2,1,24": "f a: 0=1",
    "time,tag,value,q|@0,a,1,0|@1,a,0,66": "f a: 0=1",
    # These describe the plant, not the reading.
    "time,a,b,status|@0,1,2,Fault": "f a: 0=1; f b: 0=2",
    "time,good,bad|@0,0,1": "f bad: 0=1; f good: 0=0",
    "time,air temp,air quality|@0,1,0": "f air temp: 0=1; f air quality: 0=0",
}
HEADERS = {
    ",flow,supply|Time,m³/h,°C|@0,1,2": "f flow m³/h: 0=1; f supply °C: 0=2",
    "TOA5,x,y|TIME,RECORD,Bat|TS,RN,Volts|,,Min|@0,1,9|@1,2,8|@2,3,7": "f Bat Volts: 0=9 1=8 2=7",
    "Time,P1,,P2,|,a,b,a,b|@0,1,2,3,4": "f P1.a: 0=1; f P1.b: 0=2; f P2.a: 0=3; f P2.b: 0=4",
    ",P1,P2|,a,a|time,,|@0,1,2": "f P1.a: 0=1; f P2.a: 0=2",
    "time,in,in|,°C,bar|@0,1,2": "f in (bar) bar: 0=2; f in (°C) °C: 0=1",
    ",Box 7|,300000001|,Yield|,Counter|DD.MM.YYYY hh:mm,kWh|01.01.2026 00:00,1": "f Yield kWh: 0=1",
    "id;since;until;unit|7;@0;@99;W|when;a|@0;1|@1;2": "f a: 0=1 1=2",
    "time,A,V|@0,1,2": "f A: 0=1; f V: 0=2",
    'time,"a, °F",b [l/s],Phase A|@0,1,2,3': "f Phase A: 0=3; f a, °F °F: 0=1; f b [l/s] l/s: 0=2",
    "time,a|@0,950 W|@1,1.2 kW|@2,0": "f a W: 0=950 1=1200; f a: 2=0",
    "time,a|@0,1 MWh|@1,7.2 GJ": "f a MWh: 0=1 1=2",
    "time,a|@0,1 °C|@1,68 °F": "f a °C: 0=1 1=20",
    "time,a,a|@0,1,2": "f a: 0=1; f a (2): 0=2",
    "time,a,Unit,b,Unit|@0,1,bar,2,kW": "f a bar: 0=1; f b kW: 0=2",
    "1767225600,1|1767225660,2": "f column 2: 0=1 1=2",
    "time;a|@0;-1,5 °C": "f a °C: 0=-1.5",
    'time,a,b|@0,"230,231,229","1,234,567"|@1,"231,231,230",0.5': "f b: 0=1.23457e+06 1=0.5",
}


@pytest.mark.parametrize(("text", "expected"), [*(SERIES | TIMES | FLAGS | HEADERS).items()])
def test_layout(text, expected, read):
    assert sorted(read(text).split("; ")) == sorted(expected.split("; "))


def test_an_abbreviation_means_the_configured_zone_if_that_uses_it(read):
    assert read("time,a|@480 CST,1", timezone="Asia/Shanghai") == "f a: 0=1"
    assert read("Time (CET),a|2026-07-01 02:00,1", timezone="Europe/Oslo") == "f a: 260640=1"


def test_a_second_series_far_down_the_file_is_found(read):
    rows = [f"@{2 * n},a,1" for n in range(2500)] + [f"@{2 * n + 1},b,2" for n in range(3)]
    assert read("|".join(["time,Foo,value", *rows])).endswith("4998=1; f b: 1=2 3=2 5=2")


def test_a_packed_file_is_read_and_a_damaged_one_explained(tmp_path):
    path, packed = tmp_path / "L4.csv.gz", gzip.compress(b"time,a\n2026-01-01,1\n")
    path.write_bytes(packed)
    assert [sample for _, sample in Recordings([path], Config())] == [
        Sample("L4", T0, ("a",), (1,))
    ]
    for damaged in (packed[:-9], b"time,a", packed[:12] + bytes(20)):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match=r"L4\.csv\.gz: "):
            list(Recordings([path], Config()))


def test_a_customer_is_one_station_in_every_file_unless_two_meters_run_at_once(tmp_path):
    rows = {"jan": [(1, 7, 1), (1, 7, 9), (2, 5, 1), (2, 5, 9)], "feb": [(1, 8, 9), (1, 8, 20)]}
    rows["annexe"] = [(2, 6, 2), (2, 6, 8)]
    for name, own in rows.items():
        lines = [f"{customer},{meter},2026-01-{day:02},1" for customer, meter, day in own]
        (tmp_path / f"{name}.csv").write_text("\n".join(["customer_id,meter_id,time,e", *lines]))
    recordings = Recordings(tmp_path.iterdir(), Config())
    assert {sample.station for _, sample in recordings} == {"1", "2/5", "2/6"}
