import threading

from tests.support.receivers import HttpReceiver
from tests.support.suites import write_suite
from tests.support.yards import run_suite
from testyard import foreground


def test_a_run_waits_for_a_webhook_that_its_worker_is_sending(make_yard, tmp_path, monkeypatch):
    sending, returned = threading.Event(), threading.Event()
    look = foreground.Foreground._look
    monkeypatch.setattr(foreground, "WORKER_AFTER_SECONDS", 0)
    monkeypatch.setattr(foreground.Foreground, "_look", lambda *given: look(*given) or not sending.is_set())
    monkeypatch.setenv("HOOK_SECRET", "signing-key")

    def slowly(request):
        sending.set()
        returned.wait(1)
        return 200

    with HttpReceiver() as receiver:
        receiver.answer = slowly
        hook = {"url": receiver.url, "secret": "env:HOOK_SECRET", "kinds": ["batch.finished"]}
        run_suite(make_yard(notifications={"webhooks": {"hook": hook}}), write_suite(tmp_path))
        kinds = [request.json["kind"] for request in receiver.accepted]
        returned.set()
    assert kinds == ["batch.finished"]
