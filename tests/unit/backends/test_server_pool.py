"""Concurrency, several servers and retries."""

import threading

from helpers.scripted_server import completion, reply, request, rig_fixture  # noqa: F401


def echo(handler):
    completion(handler.body["messages"][-1]["content"])(handler)


def tickets(count):
    return [request(str(number), None) for number in range(count)]


def test_each_server_has_as_many_requests_in_flight_as_asked_and_no_more(rig):
    servers, together = [rig.server(), rig.server()], threading.Barrier(4)

    def once_four_wait(handler):
        together.wait(timeout=10)
        echo(handler)

    for server in servers:
        server.play(once_four_wait)
    answers = rig.backend(*servers, concurrency=2).answer(tickets(12))
    assert [answer.raw for answer in answers] == [str(number) for number in range(12)]
    assert [len(server.chats) for server in servers] == [6, 6]


def test_single_tickets_go_to_the_servers_in_turn(rig):
    servers = [rig.server(), rig.server()]
    backend = rig.backend(*servers)
    for ticket in tickets(4):
        backend.answer([ticket])
    assert [len(server.chats) for server in servers] == [2, 2]


def test_a_lost_server_costs_one_ticket_and_the_others_take_the_rest(rig):
    lost, alive = rig.server(), rig.server()
    backend = rig.backend(lost, alive)
    backend.prepare(request())
    lost.close()
    assert sum(answer.error is not None for answer in backend.answer(tickets(20))) == 1


def test_a_retry_goes_to_another_server(rig):
    busy, idle = rig.server(), rig.server()
    busy.play(reply({}, 503))
    [answer] = rig.backend(busy, idle, retries=1).answer(tickets(1))
    assert (answer.error, answer.retries, len(busy.chats)) == (None, 1, 1)


def test_retries_are_counted_and_bounded(rig):
    answered = rig.ask(reply({}, 429), reply({}, 503), completion(), retries=5)
    assert (answered.error, answered.retries) == (None, 2)
    failed = rig.ask(reply({}, 503), retries=2)
    assert (failed.finish_reason, failed.retries) == ("error", 2)


def test_what_would_fail_again_is_not_retried(rig):
    assert rig.ask(reply({}, 400), completion(), retries=3).finish_reason == "error"
    assert rig.ask(completion("prose"), completion(), retries=3).raw == "prose"


def test_retry_after_is_obeyed_within_reason(rig, monkeypatch):
    pauses = []
    monkeypatch.setattr("ticketproof.backends.server.pool.time.sleep", pauses.append)
    steps = [reply({}, 429, Retry_After=7), reply({}, 429, Retry_After=9999), completion()]
    assert rig.ask(*steps, retries=2).error is None
    assert [pause for pause in pauses if pause > 1] == [7, 60]


def test_once_every_server_is_gone_tickets_fail_without_waiting(rig):
    server = rig.server()
    backend = rig.backend(server, retries=3)
    backend.prepare(request())
    server.close()
    assert [answer.retries for answer in backend.answer(tickets(3))] == [3, 0, 0]
