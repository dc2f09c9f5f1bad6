import json
import shlex
import sys

import pytest

from benchmarks.runs import COMMAND, succeed
from tests.team import traffic

needs_recorder = pytest.mark.skipif(
    not traffic.available(), reason="needs strace, ip and network namespaces: run infra/install-programs"
)


def test_an_outside_address_and_a_name_look_up_are_told_from_loopback():
    written_by_hand = """
        7 connect(3, {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1")}, 16) = -1 ENETUNREACH
        7 connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16) = 0
        7 bind(3, {sa_family=AF_INET6, sin6_port=htons(80), inet_pton(AF_INET6, "::", &sin6_addr)}, 28) = 0
        7 connect(3, {sa_family=AF_INET, sin_port=htons(4200), sin_addr=inet_addr("127.0.0.1")}, 16) = 0
    """
    found = traffic.beyond_loopback(traffic.addresses(written_by_hand))
    assert found == {("192.0.2.1", 443), ("127.0.0.53", 53), ("::", 80)}


@needs_recorder
def test_the_recorder_sees_a_child_process_try_and_there_is_only_loopback(tmp_path):
    child = (
        "import socket; socket.socket().connect_ex(('127.0.0.9', 4321)); print(socket.if_nameindex()[0][1]);"
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.8', 1234)); print(open('/proc/net/route').read())"
    )
    command = ["sh", "-c", f"{shlex.join([sys.executable, '-c', child])}; true"]
    name, *routes = succeed(tmp_path, *traffic.recorded(command, tmp_path / "log")).output.strip().splitlines()
    assert traffic.addresses((tmp_path / "log").read_text()) == {("127.0.0.9", 4321), ("127.0.0.8", 1234)}
    assert name == "lo"
    assert not routes[1:]


@needs_recorder
@pytest.mark.slow
def test_a_full_demo_tries_no_address_beyond_loopback(tmp_path):
    ivfml = shlex.join(COMMAND)
    script = f"""
        set -e
        {ivfml} demo demo --json > results.json
        cd demo
        {ivfml} predict northgate live_birth exports/hillcrest/data/hillcrest.csv
        {ivfml} monitor --clinic hillcrest
        {ivfml} doctor
    """
    succeed(tmp_path, *traffic.recorded(["sh", "-c", script], tmp_path / "log"))
    assert any(row["champion"] for row in json.loads((tmp_path / "results.json").read_text())["results"])
    found = traffic.addresses((tmp_path / "log").read_text())
    assert any(port for _, port in found), "The calls to the embedded Prefect server should have been seen."
    assert not traffic.beyond_loopback(found)
