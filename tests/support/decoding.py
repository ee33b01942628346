"""Shorthands for the tests of decoders and file readers."""

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.records import Message, format_time

T0 = 1_767_225_600.0  # 2026-01-01T00:00:00Z
ARRIVAL = T0 + 30


def make_decoder(source=None, state=None, **settings):
    if source:
        settings["inputs"] = [source]
    return Decoder(Config.model_validate(settings), state)


def send(decoder, topic, payload, arrival=ARRIVAL, retain=False):
    data = payload.encode() if isinstance(payload, str) else payload
    return decoder.decode(Message(topic, data, arrival, retain))


def values(samples):
    return {c: v for s in samples for c, v in zip(s.channels, s.values, strict=True)}


def readings(samples):
    return [
        (sample.station, channel, format_time(sample.time), value)
        for sample in samples
        for channel, value in zip(sample.channels, sample.values, strict=True)
    ]
