#!/usr/bin/env python3
"""Submits a task, prints its events as they happen, and exits 0 once it is delivered, or 3 if it needs a person.

From the repository's root:

    pip install -r examples/python/requirements.txt
    python -m grpc_tools.protoc -I proto --python_out . --grpc_python_out . proto/drover/v1/*.proto
    PYTHONPATH=. DROVER_SERVER=http://127.0.0.1:7433 DROVER_TOKEN=... examples/python/submit.py PROJECT TITLE
"""

import argparse
import os
import sys
import time
import uuid
from urllib.parse import urlsplit

import grpc
from drover.v1.task_pb2 import (
    TASK_STATE_BLOCKED,
    TASK_STATE_CANCELLED,
    TASK_STATE_COMPLETE,
    TASK_STATE_PAUSED,
    Task,
)
from drover.v1.task_service_pb2 import CreateTaskRequest, GetTaskRequest, StreamEventsRequest
from drover.v1.task_service_pb2_grpc import TaskServiceStub

Metadata = tuple[tuple[str, str], ...]


def connect(url: str) -> grpc.Channel:
    address = urlsplit(url)
    if address.scheme == "https":
        return grpc.secure_channel(address.netloc, grpc.ssl_channel_credentials())
    return grpc.insecure_channel(address.netloc)


def is_delivered(task: Task) -> bool:
    return task.state == TASK_STATE_COMPLETE or task.reason.code == "AWAITING_MERGE"


def is_settled(task: Task) -> bool:
    is_stopped = task.state in (TASK_STATE_BLOCKED, TASK_STATE_PAUSED, TASK_STATE_CANCELLED)
    return is_stopped or is_delivered(task) or task.reason.code == "AWAITING_APPROVAL"


def follow(tasks: TaskServiceStub, token: Metadata, task_id: str) -> Task:
    """Prints each event once, also when the server restarts, since the stream is resumed after the last."""
    seen = 0
    while True:
        request = StreamEventsRequest(task_id=task_id, after_sequence=seen)
        try:
            for event in tasks.StreamEvents(request, metadata=token):
                task = tasks.GetTask(GetTaskRequest(id=task_id), metadata=token)
                print(event.sequence, event.kind, repr(event.message), flush=True)
                seen = event.sequence
                if is_settled(task) and seen == task.last_event:
                    return task
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
        time.sleep(0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description="Submit a task to drover, and follow it.")
    parser.add_argument("project")
    parser.add_argument("title")
    asked = parser.parse_args()
    if "DROVER_TOKEN" not in os.environ:
        parser.error("set DROVER_TOKEN to an operator's token")
    token = (("authorization", f"Bearer {os.environ['DROVER_TOKEN'].strip()}"),)
    request = CreateTaskRequest(project=asked.project, title=asked.title, request_id=str(uuid.uuid4()))
    with connect(os.environ.get("DROVER_SERVER", "http://127.0.0.1:7433")) as channel:
        tasks = TaskServiceStub(channel)
        try:
            task = follow(tasks, token, tasks.CreateTask(request, metadata=token).id)
        except grpc.RpcError as error:
            print(f"{error.code().name}: {error.details()}", file=sys.stderr)
            return 1
    if is_delivered(task):
        print(f"Delivered: {task.pr_url or task.branch}")
        return 0
    print(f"Task {task.id} needs a person: {task.reason.code}")
    return 3


if __name__ == "__main__":
    sys.exit(main())
