"""`demo` behind LitServe. Its one argument is JSON: the port, the device, and the settings that `serving` tunes."""

import base64
import json
import sys

import litserve

from oodflow import Store


class Demo(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.detector = Store().load("demo", device=device)

    def decode_request(self, request: dict) -> bytes:
        return base64.b64decode(request["image"])

    def predict(self, images: list[bytes]) -> list[dict]:
        return [result.to_dict() for result in self.detector.score(images)]


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    api = Demo(max_batch_size=given["batch"], batch_timeout=given["wait"])
    accelerator = given["device"].partition(":")[0]
    server = litserve.LitServer(api, accelerator, 1, workers_per_device=given["workers"], fast_queue=given["zmq"])
    server.run("127.0.0.1", given["port"], num_api_servers=1, log_level="warning", generate_client_file=False)
