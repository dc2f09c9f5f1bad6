"""Running a command with nothing but loopback, and recording every address that any of its processes tries."""

import ipaddress
import re
import shutil
import subprocess

ISOLATE = ["unshare", "--user", "--map-root-user", "--net"]
ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')
DNS = 53


def available():
    programs = all(map(shutil.which, ("unshare", "ip", "strace")))
    return programs and subprocess.run([*ISOLATE, "true"], capture_output=True).returncode == 0


def recorded(command, log):
    """System calls are traced, so compiled libraries and child processes are seen too."""
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    trace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s", "0", "-e", calls, "-e", "signal=none", "-o", str(log)]
    # Through a proxy on loopback, a request to the outside would look local.
    direct = [
        "env",
        *(f"--unset={case(f'{kind}_proxy')}" for kind in ("http", "https", "all") for case in (str, str.upper)),
    ]
    return [*ISOLATE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *direct, *trace, *map(str, command)]


def addresses(log):
    return {(host, int(port)) for port, host in ADDRESS.findall(log)}


def beyond_loopback(found):
    """Looking a name up counts, even with a resolver on loopback. So does listening on every interface."""
    return {(host, port) for host, port in found if port == DNS or not ipaddress.ip_address(host).is_loopback}
