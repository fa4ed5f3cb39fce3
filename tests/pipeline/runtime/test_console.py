import io
import sys

from scmm.pipeline.runtime.console import Relay


def test_a_relay_shows_only_the_last_drawing_of_a_bar_and_whole_characters(capsys):
    relay, name = Relay(hidden="draft/"), "关".encode()
    for written in (b"\r 1%\r 2%\r 3%", b"\r99%\r100%\nin draft/results\r\n" + name[:1], name[1:]):
        relay.show(written)
    assert capsys.readouterr().out == "\r 3%\r100%\nin results\r\n关"


def test_a_relay_escapes_what_the_screen_cannot_show(monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen := io.TextIOWrapper(io.BytesIO(), "ascii"))
    Relay(hidden="draft/").show("关".encode())
    assert screen.buffer.getvalue() == rb"\u5173"
