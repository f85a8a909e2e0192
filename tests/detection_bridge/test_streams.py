"""Cameras, played by servers on loopback. A frame's grey level tells when it was sent."""

import contextlib
import itertools
import shutil
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from cad2real.data import InputError
from cad2real.data.errors import without_secrets
from cad2real.detection_bridge.live.streams import open_stream


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


def wait_for_level(captures, level):
    assert any(abs(capture.bgr.mean() - level) < 6 for capture in itertools.islice(captures, 300))


def test_a_slow_reader_gets_the_newest_frame(camera):
    with open_stream(f"{camera.url}/video") as captures:
        first = next(captures)
        time.sleep(0.5)
        camera.level = 200
        time.sleep(1)
        later = next(captures)
    assert (round(first.bgr.mean()), round(later.bgr.mean()), later.number > first.number + 10) == (50, 200, True)


@pytest.mark.parametrize("path", ["video", "snapshot.jpg"])
def test_frames_go_on_after_the_connection_ends_and_the_password_is_never_printed(camera, path, capfd, caplog):
    with open_stream(f"{camera.url}/{path}") as captures:
        wait_for_level(captures, 50)
        camera.drop.set()
        time.sleep(0.1)
        camera.level = 200
        wait_for_level(captures, 200)
    assert "s3cret" not in str(capfd.readouterr()) + caplog.text


def test_a_wrong_password_is_an_error_that_does_not_show_it(camera, capfd):
    with (
        pytest.raises(InputError, match=r"http://\*\*\*@127.* gives no video"),
        open_stream(camera.url.replace("s3cret", "wr0ng")),
    ):
        pass
    assert "wr0ng" not in str(capfd.readouterr())


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:s3@c/r#et@cam/1",
        "http://cam/v?user=me&pwd=s3cret&x=1",
        "rtsp://cam/user=me_password=s3cret_channel=1",
        "rtsp:/me:s3cret@cam",
        "me:s3cret@cam/live",
        "http://cam/v?loginpas=s3cret",
        "http://cam/v?pwd=P@s3cret",
    ],
)
def test_secrets_are_hidden_wherever_an_address_has_them(url):
    assert ("s3" in without_secrets(url), "cam" in without_secrets(url)) == (False, True)


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the RTSP server mediamtx")
def test_an_rtsp_camera_is_read_again_after_its_server_restarts(tmp_path, capfd):
    av = pytest.importorskip("av")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    off = "".join(f"{protocol}: no\n" for protocol in ("rtmp", "hls", "webrtc", "srt"))
    users = "authInternalUsers: [{user: admin, pass: s3cret, permissions: [{action: publish}, {action: read}]}]"
    (tmp_path / "server.yml").write_text(
        f"rtspAddress: {address}\nrtspTransports: [tcp]\n{off}{users}\npaths: {{line: }}\n"
    )
    url = f"rtsp://admin:s3cret@{address}/line"

    def publish(level, done):
        with (
            contextlib.suppress(av.FFmpegError),
            av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream("libx264", 25, {"tune": "zerolatency", "g": "5"}, width=64, height=48)
            while not done.wait(0.04):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(grey(level))))

    @contextlib.contextmanager
    def serving(level):
        done = threading.Event()
        with subprocess.Popen(["mediamtx", tmp_path / "server.yml"], stdout=subprocess.PIPE) as server:
            try:
                assert any(b"listener opened" in line or b"started with" in line for line in server.stdout)
                threading.Thread(target=publish, args=(level, done)).start()
                assert any(b"is publishing" in line for line in server.stdout)
                yield
            finally:
                done.set()
                server.kill()

    with contextlib.ExitStack() as reading:
        with serving(50):
            captures = reading.enter_context(open_stream(url))
            wait_for_level(captures, 50)
        with serving(200):
            wait_for_level(captures, 200)
    assert "s3cret" not in str(capfd.readouterr())
