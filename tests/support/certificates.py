"""Certificates for servers on loopback."""

import subprocess

from support.processes import program


def self_signed(pem):
    """Writes the certificate, and gives the path of its key."""
    key = pem.with_suffix(".key")
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", pem]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    return key
