"""The scripted model behind the providers' real names, with their logins.

usage: providers.py FOLDER

It acts as an HTTPS proxy (see tls_proxy.py). Beside the routes of scripted_model.py it
serves Bedrock, Vertex, ChatGPT's back end, Gemini's Code Assist, and their token endpoints.

There is one subscription. Its tokens end in a number, from 1. A renewal ends the old pair, and a second use of a
refresh token ends the login for good. FOLDER/renewals has a line for each try.
"""

import base64
import hashlib
import hmac
import json
import re
import struct
import sys
import time
import zlib
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

import scripted_model as model
from tls_proxy import AnswersTunnels

AWS_SECRET = "dummy-secret-for-the-scripted-model"
GOOGLE_TOKEN = "dummy-google-access-for-the-scripted-model"


def jwt(claims, signature):
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({}, claims))
    return ".".join([*parts, signature])


def code_assist_events(turn, name):
    return ({"response": event} for event in model.gemini_events(turn, name))


def aws_frame(event):
    """One message of the event stream that Bedrock answers with."""
    pairs = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}.items()
    head = b"".join(bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in pairs)
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    message = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


class Handler(AnswersTunnels, model.Handler):
    routes: ClassVar = {
        "v1internal:streamGenerateContent": code_assist_events,
        ":streamRawPredict": model.anthropic_events,
        "/invoke-with-response-stream": model.anthropic_events,
        **model.Handler.routes,
    }

    def do_GET(self):
        if self.headers["upgrade"]:
            self.protocol_version = "HTTP/1.1"
            return self.send_json(426, {}, {"connection": "close"})
        routing = {"workspace_backend_origin": "https://eu.chatgpt.com", "account_routing_override": "us"}
        account = {"id": "the-account", "plan_type": "plus", **routing}
        answers = {
            "/codex/models": {"models": []},
            "/wham/accounts/check": {"accounts": [account], "default_account_id": "the-account"},
            "/wham/settings/user": {},
        }
        answer = next((body for end, body in answers.items() if self.path.split("?")[0].endswith(end)), None)
        self.send_json(404 if answer is None else 200, answer or {})

    def answer(self, path, data):
        if path.endswith("/oauth/token"):
            return self.renew(json.loads(data))
        if path == "/token":
            return self.send_json(200, {"access_token": GOOGLE_TOKEN, "expires_in": 3600, "token_type": "Bearer"})
        if path == "/tokeninfo":
            return self.send_json(200, {"expires_in": 3600, "scope": "all"})
        if not self.is_logged_in(data):
            return self.send_json(401, {"error": {"type": "authentication_error", "message": "Invalid token"}})
        if "chatgpt.com" in self.headers["host"] and path.endswith("/responses"):
            sent = (self.headers["chatgpt-account-id"], self.headers["x-openai-account-routing-override"])
            if sent != ("the-account", "us"):
                return self.send_json(400, {"error": {"message": f"Wrong account or region: {sent}"}})
        if path.endswith(":loadCodeAssist"):
            return self.send_json(200, {"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"})
        return super().answer(path, data)

    def renew(self, request):
        server = self.server
        # Jobs that renew without a lock all get here first.
        time.sleep(0.3)
        with server.lock:
            is_good = request["refresh_token"] == f"dummy-refresh-for-the-scripted-model-{server.generation}"
            server.generation = number = server.generation + 1 if is_good else -1
            with open(server.folder / "renewals", "a") as log:
                print(self.headers["host"], request["client_id"], "renewed" if is_good else "spent", file=log)
        if not is_good:
            return self.send_json(400, {"error": "invalid_grant"})
        access = f"dummy-access-for-the-scripted-model-{number}"
        if "openai" in self.headers["host"]:
            access = jwt({"exp": int(time.time()) + 3600}, access)
        refresh = f"dummy-refresh-for-the-scripted-model-{number}"
        scope = request.get("scope", "")
        return self.send_json(
            200, {"access_token": access, "refresh_token": refresh, "expires_in": 3600, "scope": scope}
        )

    def is_logged_in(self, data):
        key = self.key() or ""
        if key.startswith("AWS4-HMAC-SHA256"):
            return self.has_signature(key, data)
        number = re.search(r"dummy-access-for-the-scripted-model-(\d+)$", key)
        return int(number[1]) == self.server.generation if number else key.endswith("for-the-scripted-model")

    def has_signature(self, header, data):
        scope, names, signature = re.search(r"=\w+/(\S+), *SignedHeaders=(\S+), *Signature=(\w+)", header).groups()
        headers = "".join(f"{name}:{' '.join(self.headers[name].split())}\n" for name in names.split(";"))
        request = "\n".join(["POST", quote(self.path), "", headers, names, hashlib.sha256(data).hexdigest()])
        text = (
            f"AWS4-HMAC-SHA256\n{self.headers['x-amz-date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        )
        key = b"AWS4" + AWS_SECRET.encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex() == signature

    def play(self, turn, events, body):
        if not self.path.endswith("/invoke-with-response-stream") or "status" in turn:
            return super().play(turn, events, body)
        self.send_response(200)
        self.send_header("content-type", "application/vnd.amazon.eventstream")
        self.end_headers()
        self.wfile.write(b"".join(aws_frame(event) for event in events(turn, "claude")))


if __name__ == "__main__":
    server = model.ScriptedModel(Path(sys.argv[1]), Handler)
    server.generation = 1
    server.serve()
