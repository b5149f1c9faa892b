"""Breaks the mechanism that SABOTAGE names, in a process that has this folder on PYTHONPATH."""

import asyncio
import json
import os
import sys


def answer_before_appending():
    from hookledger_common.kafka.writer import Writer

    post = Writer.post
    Writer.post = lambda *arguments: asyncio.get_running_loop().call_later(1, post, *arguments)


def commit_past_unfinished_work():
    from hookledger_dispatcher.jobs import Window
    from hookledger_dispatcher.shift import Shift

    async def commit_often(self):
        while True:
            await self._commit()
            await asyncio.sleep(0.02)

    Window.oldest = lambda self: None
    Shift._keep_committing = commit_often


def send_before_recording():
    from hookledger_common.events import AttemptStarted
    from hookledger_common.kafka.writer import Writer

    post = Writer.post

    def hasty(self, partition, event, then=None, **options):
        if not isinstance(event, AttemptStarted):
            return post(self, partition, event, then, **options)
        asyncio.get_running_loop().call_soon(then)
        return asyncio.get_running_loop().call_later(0.1, post, self, partition, event)

    Writer.post = hasty


def ignore_the_last_owner():
    from hookledger_dispatcher.inheritance import Inheritance

    Inheritance.fold = lambda self, event: None


def work_on_after_the_session():
    from hookledger_common.kafka.session import Session

    renew = Session._renew
    Session._renew = lambda self, at: renew(self, float("inf"))


def share_one_lane():
    from hookledger_dispatcher import lanes

    shared = lanes.Lane()
    lanes.Lane = lambda: shared
    lanes.MAX_WAIT_S = float("inf")
    lanes.Lanes._has_slot = lambda self, lane, now: self.running < 8


def parse_payloads_for_a_retry():
    from msgspec.structs import replace

    from hookledger_scheduler.store import Store

    due = Store.due

    def tidied(work):
        if not isinstance(work.payload, bytes):
            return work
        return replace(work, payload=json.dumps(json.loads(work.payload)).encode())

    async def due_tidied(*arguments, **options):
        return [(*row[:-1], tidied(row[-1])) for row in await due(*arguments, **options)]

    Store.due = due_tidied


def save_the_bookmark_first():
    from hookledger_query import store

    write, held = store.write, []

    async def late(*arguments):
        # Each turn writes what an earlier one, whose bookmark is saved, should have.
        held.append(arguments)
        while len(held) > 6:
            await write(*held.pop(0))

    store.write = late


service, _, name = os.environ["SABOTAGE"].partition(":")
if service in sys.orig_argv:
    globals()[name]()
