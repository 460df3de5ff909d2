"""A scripted model on loopback, for real agent programs to talk to.

usage: scripted_model.py FOLDER

It prints its address, then serves Claude Code (POST /v1/messages), Codex (POST /v1/responses) and
Gemini CLI (POST ...:streamGenerateContent). Requests are appended to FOLDER/requests.jsonl, with their key.

FOLDER/turns.json is a list of turns, read anew for each request. Each request plays the next turn,
and the last one repeats for ever. A turn is an object; keys may be combined:

  {"thinking": "..."}                            reasoning block
  {"text": "..."}                                assistant text
  {"tool": "Bash", "input": {"command": "ls"}}   tool call
  {"usage": [1000, 50]}                          input and output tokens
  {"stall": true}                                open the stream, then go silent
  {"ends_after": "NAME"}                         hold back the token counts until FOLDER/NAME exists
  {"while": "..."}                               repeat while requests hold these words, then pass on
  {"headers": {"retry-after": "2"}}              more headers
  {"status": 429, "type": "rate_limit_error", "message": "...", "code": "..."}    HTTP error

Example: [{"tool": "Bash", "input": {"command": "ls"}}, {"text": "Done."}]
"""

import json
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def anthropic_blocks(turn):
    """Yield (empty block, deltas, finished block) for each content block."""
    if "thinking" in turn:
        block = {"type": "thinking", "thinking": "", "signature": ""}
        deltas = [
            {"type": "thinking_delta", "thinking": turn["thinking"]},
            {"type": "signature_delta", "signature": "bW9jaw=="},
        ]
        yield block, deltas, {**block, "thinking": turn["thinking"], "signature": "bW9jaw=="}
    if "text" in turn:
        block = {"type": "text", "text": ""}
        yield block, [{"type": "text_delta", "text": turn["text"]}], {**block, "text": turn["text"]}
    if "tool" in turn:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": turn["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn["input"])}
        yield block, [delta], {**block, "input": turn["input"]}


def anthropic_message(turn, model):
    """The whole message: Claude Code retries without streaming when a stream breaks."""
    tokens_in, tokens_out = turn.get("usage", (1000, 50))
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [done for _, _, done in anthropic_blocks(turn)],
        "stop_reason": "tool_use" if "tool" in turn else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
    }


def anthropic_events(turn, model):
    whole = anthropic_message(turn, model)
    yield {
        "type": "message_start",
        "message": {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}},
    }
    for index, (block, deltas, _) in enumerate(anthropic_blocks(turn)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "usage": {"output_tokens": whole["usage"]["output_tokens"]},
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
    }
    yield {"type": "message_stop"}


def responses_events(turn, _model):
    tokens_in, tokens_out = turn.get("usage", (1000, 50))
    response_id, items = new_id("resp"), []
    if "thinking" in turn:
        items.append(
            {"type": "reasoning", "id": new_id("rs"), "summary": [{"type": "summary_text", "text": turn["thinking"]}]}
        )
    if "text" in turn:
        items.append(
            {
                "type": "message",
                "id": new_id("msg"),
                "role": "assistant",
                "content": [{"type": "output_text", "text": turn["text"]}],
            }
        )
    if "tool" in turn:
        call = {"id": new_id("fc"), "call_id": new_id("call"), "name": turn["tool"]}
        if isinstance(turn["input"], str):  # free-form tools such as apply_patch
            items.append({"type": "custom_tool_call", **call, "input": turn["input"]})
        else:
            items.append({"type": "function_call", **call, "arguments": json.dumps(turn["input"])})
    yield {"type": "response.created", "response": {"id": response_id}}
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {
        "type": "response.completed",
        "response": {
            "id": response_id,
            "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out, "total_tokens": tokens_in + tokens_out},
        },
    }


def gemini_events(turn, _model):
    tokens_in, tokens_out = turn.get("usage", (1000, 50))
    parts = [{"text": turn["text"]}] if "text" in turn else []
    if "tool" in turn:
        parts.append({"functionCall": {"name": turn["tool"], "args": turn["input"]}})
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens_in, "candidatesTokenCount": tokens_out},
    }


class Handler(BaseHTTPRequestHandler):
    routes: ClassVar = {
        "/v1/messages": anthropic_events,
        "/responses": responses_events,
        ":streamGenerateContent": gemini_events,
    }

    def log_message(self, *_):
        pass

    def send_json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.send_json(404, {})

    def do_POST(self):
        self.answer(self.path.split("?")[0], self.rfile.read(int(self.headers.get("content-length", 0))))

    def answer(self, path, data):
        body = json.loads(data or b"{}")
        if path.endswith("/count_tokens"):
            return self.send_json(200, {"input_tokens": len(json.dumps(body)) // 4})
        events = next((f for suffix, f in self.routes.items() if path.endswith(suffix)), None)
        if events is None:
            return self.send_json(404, {})
        turn = self.server.next_turn(self.headers["host"] + path, body, self.key())
        try:
            self.play(turn, events, body)
        except ConnectionError:
            pass  # the CLI gave up or was killed

    def key(self):
        sent = (self.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization"))
        return next((value.removeprefix("Bearer ") for value in sent if value), None)

    def play(self, turn, events, body):
        if "status" in turn:
            error = {key: turn[key] for key in ("type", "message", "code") if key in turn}
            return self.send_json(turn["status"], {"type": "error", "error": error}, turn.get("headers"))
        if events is anthropic_events and not body.get("stream"):
            if turn.get("stall"):
                time.sleep(3600)
            self.send_json(200, anthropic_message(turn, body.get("model")))
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        for name, value in turn.get("headers", {}).items():
            self.send_header(name, value)
        self.end_headers()
        for event in events(turn, body.get("model")):
            if event.get("type") == "message_delta" and "ends_after" in turn:
                while not (self.server.folder / turn["ends_after"]).exists():
                    time.sleep(0.02)
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if turn.get("stall"):
                time.sleep(3600)


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.folder, self.played, self.lock = folder, 0, threading.Lock()

    def next_turn(self, path, body, key):
        with self.lock:
            turns = json.loads((self.folder / "turns.json").read_text())
            index = min(self.played, len(turns) - 1)
            if turns[index].get("while", "") not in json.dumps(body):
                index += 1
            self.played = index if "while" in turns[index] else index + 1
            with open(self.folder / "requests.jsonl", "a") as log:
                print(json.dumps({"turn": index + 1, "path": path, "body": body, "key": key}), file=log)
            return turns[index]

    def serve(self):
        print(f"http://127.0.0.1:{self.server_port}", flush=True)
        self.serve_forever()


if __name__ == "__main__":
    ScriptedModel(Path(sys.argv[1]), Handler).serve()
